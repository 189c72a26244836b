//! `faultmap evict`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::log::terminal::Syntax;

use super::cache::{self, CacheChanges};
use super::console::{print, say};

/// Drop files from the page cache, so that the next run is cold
#[derive(clap::Args)]
pub struct EvictArgs {
    /// Files, or folders with all the files below them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn main(args: EvictArgs) -> anyhow::Result<ExitCode> {
    show(&cache::evict(&args.paths))
}

pub fn show(changes: &CacheChanges) -> anyhow::Result<ExitCode> {
    print(Syntax::Text, |out| changes.write_table(out))?;
    for remark in changes.remarks() {
        say(remark);
    }
    Ok(u8::from(changes.failures > 0).into())
}
