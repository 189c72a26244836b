//! `faultmap run`.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::engine::{Placement, Platform};
use crate::hosts::launched::{self, Program};
use nix::unistd::{AccessFlags, eaccess};

use super::console::say;
use super::{preload_path, preloadable, recording};

crate::sys::launch::before_main!();

const OWN_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a program and record its misses
#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    flags: recording::Flags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn main(args: RunArgs) -> anyhow::Result<ExitCode> {
    Ok(record(&args.flags, &args.command, |_, _, warning| {
        if let Some(warning) = warning {
            say(warning);
        }
    }))
}

/// `started` gets the program's id, the log's path and a warning, just before the program starts.
pub fn record(
    flags: &recording::Flags,
    command: &[OsString],
    started: impl FnOnce(u32, &Path, Option<&str>),
) -> ExitCode {
    run(flags, command, started).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        OWN_FAILURE.into()
    })
}

fn run(
    flags: &recording::Flags,
    command: &[OsString],
    started: impl FnOnce(u32, &Path, Option<&str>),
) -> anyhow::Result<ExitCode> {
    let cannot_start = |error: io::Error| {
        say(format_args!("cannot run {:?}: {error}", command[0]));
        Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }.into())
    };
    let platform = Platform::check(Placement::OwnProcess)?;
    let config = flags.config()?;
    // Before the log is created, so that a typing error does not cost an earlier one.
    let path = match find_program(&command[0]) {
        Ok(path) => path,
        Err(error) => return cannot_start(error),
    };
    let library = (!flags.no_preload).then(|| library_for(&path)).flatten();
    let program = Program { path: &path, arguments: command, library: library.as_deref() };
    let outcome = launched::run(platform, &config, &program, started)?;
    match (outcome.wait_status, outcome.written) {
        (Err(error), _) => cannot_start(error),
        (Ok(status), written) => {
            written.map_or_else(say, |()| flags.conclude(&outcome.log));
            // Otherwise it is among the summary's warnings.
            if flags.quiet
                && let Some(shortfall) = outcome.advice_shortfall
            {
                say(shortfall);
            }
            launched::exit_like(status)
        }
    }
}

fn library_for(program: &Path) -> Option<PathBuf> {
    if let Some(why) = preloadable::obstacle(program) {
        say(format_args!("{why}; recording without the preloaded library"));
        return None;
    }
    preload_path::install(preload_path::Check::Length)
        .map_err(|error| say(format_args!("{error:#}; recording without it")))
        .ok()
}

/// Searches `PATH` as a shell does.
pub fn find_program(name: &OsStr) -> io::Result<PathBuf> {
    let check = |path: PathBuf| {
        if path.metadata()?.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        eaccess(&path, AccessFlags::X_OK)?;
        Ok(path)
    };
    if name.as_bytes().contains(&b'/') {
        return check(name.into());
    }
    let mut failure = io::Error::new(ErrorKind::NotFound, "no such command in PATH");
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into()))
    {
        let path = if folder.as_os_str().is_empty() { ".".into() } else { folder }.join(name);
        if path.is_file() {
            match check(path) {
                Ok(path) => return Ok(path),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}
