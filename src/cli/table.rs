//! Aligned columns, for any table that people read.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

const GUTTER: &str = "  ";

/// Right-aligned columns, and a last one that takes the rest of the line.
pub struct Grid {
    widths: Vec<usize>,
}

impl Grid {
    pub fn new(titles: &[&str]) -> Self {
        Self { widths: titles.iter().map(|title| title.width()).collect() }
    }

    pub fn fit(&mut self, cells: &[String]) {
        for (width, cell) in self.widths.iter_mut().zip(cells) {
            *width = cell.width().max(*width);
        }
    }

    /// Leaves out the last of the aligned columns.
    pub fn remove_column(&mut self) {
        self.widths.pop();
    }

    /// Cells before the last column.
    pub fn width(&self) -> usize {
        self.widths.iter().map(|width| width + GUTTER.len()).sum()
    }

    pub fn write(
        &self,
        out: &mut impl Write,
        cells: &[impl AsRef<str>],
        last: &str,
    ) -> io::Result<()> {
        let mut line = String::new();
        for (width, cell) in self.widths.iter().zip(cells) {
            let cell = cell.as_ref();
            line.extend([&" ".repeat(width - cell.width()), cell, GUTTER]);
        }
        line += last;
        writeln!(out, "{}", line.trim_end())
    }
}
