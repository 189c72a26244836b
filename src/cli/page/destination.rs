//! Where `--html` writes, and what it may replace.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};

use super::{HtmlPage, document};
use crate::cli::console::{buffered, print, say};
use crate::cli::output_file;
use crate::log::terminal::Syntax;

const FLAG: &str = "--html";

pub struct PageDestination<'a>(&'a Path);

impl<'a> PageDestination<'a> {
    /// Fails if `path` is a file that a page must not replace. Call it before reading the logs, which
    /// can take a while.
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        let destination = Self(path);
        if !destination.is_stdout() && path.is_file() {
            output_file::check(path, FLAG)?;
            ensure!(
                is_replaceable(path).with_context(|| format!("cannot write {path:?}"))?,
                "cannot write {path:?}: it has other contents than a page; \
                 remove it, or give {FLAG} a name that ends in .html"
            );
        }
        Ok(destination)
    }

    fn is_stdout(&self) -> bool {
        self.0.as_os_str() == "-"
    }

    pub fn write(self, page: &HtmlPage) -> anyhow::Result<()> {
        if self.is_stdout() {
            return print(Syntax::Json, |out| page.write(out));
        }
        let path = self.0;
        let mut out = buffered(output_file::create(path, FLAG)?, Syntax::Json);
        let written = page.write(&mut out).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {path:?}"))?;
        say(format_args!("wrote {path:?}; open it in a browser"));
        Ok(())
    }
}

fn is_replaceable(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(document::HEAD_BYTES).read_to_end(&mut start)?;
    if start.is_empty() || document::is_page(&String::from_utf8_lossy(&start)) {
        return Ok(true);
    }
    // A link's own name says nothing of the file that would be lost.
    Ok(path.canonicalize()?.extension().is_some_and(|end| end.eq_ignore_ascii_case("html")))
}
