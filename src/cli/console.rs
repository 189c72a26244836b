//! Standard output and standard error, either of which may be closed, full or a terminal.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Context;

use crate::log::terminal::{Syntax, TerminalWriter};

pub type BufferedOutput = BufWriter<Box<dyn Write>>;

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed or full.
pub fn say(text: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("faultmap: {text}\n").as_bytes());
}

/// A terminal gets control characters escaped, and anything else the exact bytes.
pub fn buffered(out: impl Write + IsTerminal + 'static, syntax: Syntax) -> BufferedOutput {
    if out.is_terminal() {
        return BufWriter::new(Box::new(TerminalWriter::new(out, syntax)));
    }
    BufWriter::new(Box::new(out))
}

/// Lets `write` write to standard output.
pub fn print(
    syntax: Syntax,
    write: impl FnOnce(&mut BufferedOutput) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = buffered(io::stdout().lock(), syntax);
    match write(&mut out).and_then(|()| out.flush()) {
        // `report | head` has had all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}

/// The width that `COLUMNS` asks for, or else that of a terminal on standard output.
pub fn width() -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let actual = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    asked.filter(|&columns| columns > 0).or_else(actual)
}
