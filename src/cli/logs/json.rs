//! A JSON object that is written as it is made, since its `rows` are more than are worth holding twice.

use std::io::{self, Write};

use serde::Serialize;

/// Each member is on a line of its own. The last is `rows`.
pub struct JsonDocument<W> {
    out: W,
}

impl<W: Write> JsonDocument<W> {
    pub fn begin(mut out: W) -> io::Result<Self> {
        writeln!(out, "{{")?;
        Ok(Self { out })
    }

    pub fn member(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        write!(self.out, "  \"{name}\": ")?;
        serde_json::to_writer(&mut self.out, value)?;
        writeln!(self.out, ",")
    }

    pub fn rows(mut self) -> io::Result<JsonRows<W>> {
        write!(self.out, "  \"rows\": [")?;
        Ok(JsonRows { out: self.out, is_empty: true })
    }
}

/// Each row is an object on a line of its own.
pub struct JsonRows<W> {
    out: W,
    is_empty: bool,
}

impl<W: Write> JsonRows<W> {
    /// `cells` are names, and what `spell` writes as their values.
    pub fn row<'a, T>(
        &mut self,
        cells: impl IntoIterator<Item = (&'a str, T)>,
        spell: impl Fn(&mut W, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let separator = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.out, "{separator}\n    {{")?;
        for (place, (name, cell)) in cells.into_iter().enumerate() {
            write!(self.out, "{}\"{name}\":", if place == 0 { "" } else { "," })?;
            spell(&mut self.out, cell)?;
        }
        write!(self.out, "}}")
    }

    pub fn end(mut self) -> io::Result<()> {
        writeln!(self.out, "\n  ]\n}}")
    }
}
