//! `faultmap labels`: its arguments, and the CSV that it writes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::Contents;
use crate::cli::console::{buffered, print, say};
use crate::cli::text::{count, printable};
use crate::labels::{COLUMNS, MAX_RANGES};
use crate::log::cells::csv_error;
use crate::log::format::{escape, guard};
use crate::log::terminal::Syntax;
use crate::types::MAX_NAME;

/// Write a labels file for SQLite databases, safetensors and GGUF models, and ELF programs
#[derive(clap::Args)]
pub struct LabelsArgs {
    /// Files whose tables and indexes, tensors or sections are to be named
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn main(LabelsArgs { files, output }: LabelsArgs) -> anyhow::Result<ExitCode> {
    if let Some(path) = &output {
        check_replaceable(path).with_context(|| format!("cannot write {path:?}"))?;
    }
    let mut all = Vec::<(PathBuf, Contents)>::new();
    for given in &files {
        let name = printable(&given.to_string_lossy());
        // As the kernel names a mapping.
        let path = given.canonicalize().context(name.clone())?;
        if all.iter().all(|(known, _)| *known != path) {
            let contents = super::read(&path).context(name.clone())?;
            let is_cut = contents.names.iter().any(|name| name.trim().len() > MAX_NAME);
            let cut = is_cut.then_some("some names are too long for a label, and are cut");
            for warning in contents.warning.into_iter().chain(cut) {
                say(format_args!("warning: {name}: {warning}"));
            }
            all.push((path, contents));
        }
    }
    let ranges: usize = all.iter().map(|(_, contents)| contents.ranges.len()).sum();
    let [found, most] = [ranges, MAX_RANGES].map(|number| count(number as u64));
    ensure!(ranges <= MAX_RANGES, "that makes {found} ranges, and a labels file can have {most}");

    let Some(path) = output else {
        return print(Syntax::Csv, |out| write_csv(out, &all)).map(|()| ExitCode::SUCCESS);
    };
    let written =
        File::create(&path).and_then(|file| write_csv(&mut buffered(file, Syntax::Csv), &all));
    written.with_context(|| format!("cannot write {path:?}"))?;
    Ok(ExitCode::SUCCESS)
}

/// A slip of the arguments must not cost a database.
fn check_replaceable(path: &Path) -> anyhow::Result<()> {
    let (header, mut start) = (COLUMNS.join(","), Vec::new());
    if path.is_file() {
        File::open(path)?.take(header.len() as u64).read_to_end(&mut start)?;
    }
    ensure!(
        start.is_empty() || start == header.as_bytes(),
        "it is no labels file; give -o another name"
    );
    Ok(())
}

fn write_csv(out: &mut impl Write, all: &[(PathBuf, Contents)]) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS).map_err(csv_error)?;
    for (path, Contents { names, ranges, .. }) in all {
        let path = glob::Pattern::escape(&escape(path.as_os_str().as_bytes()));
        let labels = Vec::from_iter(names.iter().map(|name| label(name)));
        for (offsets, name) in ranges {
            let [offset, length] =
                [offsets.start, offsets.end - offsets.start].map(|n| n.to_string());
            csv.write_record([&path, &offset, &length, &labels[*name]]).map_err(csv_error)?;
        }
    }
    csv.flush()
}

fn label(name: &str) -> String {
    match name.trim() {
        "" => "[unnamed]".into(),
        name => guard(name[..name.floor_char_boundary(MAX_NAME)].into()).into(),
    }
}
