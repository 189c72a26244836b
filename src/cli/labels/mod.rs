//! `faultmap labels`: a labels file from a file's own table of contents. `docs/commands.md` describes it.

pub mod command;
mod gguf;
mod safetensors;
mod sections;
mod sqlite;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use crate::observe::uncached::UncachedFile;

/// What a file says of its own parts.
#[derive(Default)]
struct Contents {
    /// Each name once.
    names: Vec<String>,
    /// Offsets in the file, each with the index of its name.
    ranges: Vec<(Range<u64>, usize)>,
    warning: Option<&'static str>,
}

impl Contents {
    /// For a part that is one range, and has to lie in the file.
    fn add(
        &mut self,
        name: String,
        offset: u64,
        length: u64,
        file_size: u64,
    ) -> anyhow::Result<()> {
        let end = offset.checked_add(length).filter(|end| *end <= file_size);
        let end = end.with_context(|| format!("{name:?} lies past its end, so it is cut off"))?;
        if length > 0 {
            self.ranges.push((offset..end, self.names.len()));
            self.names.push(name);
        }
        Ok(())
    }
}

/// A database may be far larger than memory, and a model is about to be recorded cold.
fn open(path: &Path) -> io::Result<UncachedFile> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    UncachedFile::new(File::open(path)?)
}

fn read(path: &Path) -> anyhow::Result<Contents> {
    let (mut file, mut start) = (open(path)?, Vec::new());
    file.by_ref().take(16).read_to_end(&mut start)?;
    file.rewind()?;
    let (format, contents) = match &start[..] {
        [] => bail!("it is empty"),
        b"SQLite format 3\0" => ("SQLite", sqlite::read(path)),
        [b'G', b'G', b'U', b'F', ..] => ("GGUF", gguf::read(file)),
        [0x7f, b'E', b'L', b'F', ..] => ("ELF", sections::read(file)),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("safetensors", safetensors::read(file)),
        _ => bail!("it is in none of the known formats: SQLite, safetensors, GGUF and ELF"),
    };
    let mut contents = contents
        .map_err(|error| match error.downcast_ref::<io::Error>() {
            Some(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                anyhow::anyhow!("it is cut off")
            }
            _ => error,
        })
        .with_context(|| format!("cannot read it as {format}"))?;
    ensure!(!contents.ranges.is_empty(), "it is {format}, and has no part to name");
    contents.ranges.sort_unstable_by_key(|(offsets, name)| (offsets.start, *name));
    Ok(contents)
}
