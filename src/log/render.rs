//! An interval as rows of CSV.

use std::fmt::{Display, Write};
use std::io;

use super::format::{COLUMNS, escape, guard};
use crate::types::{
    CountMethod, Extras, FaultCounts, Interval, Measure, Note, RegionKind, RegionRow,
};

/// Milliseconds as seconds, with the decimals that multiples of `step` need.
pub(crate) fn seconds(millis: u64, step: u64) -> String {
    let decimals = [1000, 100, 10].iter().take_while(|unit| !step.is_multiple_of(**unit)).count();
    let text = format!("{}.{:03}", millis / 1000, millis % 1000);
    text[..text.len() - (3 - decimals)].trim_end_matches('.').into()
}

/// An interval is handed to `out` in one piece, unless it is larger than this.
const BUFFER: usize = 1 << 20;

pub(crate) fn interval(
    interval: &Interval,
    step_millis: u64,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let mut rows = Rows {
        out: csv::WriterBuilder::new()
            .buffer_capacity(1024)
            .from_writer(Piece { bytes: Vec::new(), out }),
        cells: std::array::from_fn(|_| String::new()),
        time: seconds(interval.unix_millis, step_millis),
        interval,
    };
    let notes =
        |opening| interval.notes.iter().filter(move |note| note.key.precedes_rows() == opening);
    notes(true).try_for_each(|note| rows.note(note))?;
    interval.rows.iter().try_for_each(|row| rows.region(row))?;
    rows.check()?;
    notes(false).try_for_each(|note| rows.note(note))?;
    rows.out.flush()
}

/// A buffer that grows only as far as it is needed, since most intervals are a few rows.
struct Piece<'a> {
    bytes: Vec<u8>,
    out: &'a mut dyn io::Write,
}

impl io::Write for Piece<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > BUFFER {
            self.flush()?;
        }
        io::Write::write(&mut self.bytes, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.bytes))
    }
}

/// The index of a column. A name that is no column fails the build.
macro_rules! column {
    ($name:literal) => {
        const {
            let mut index = 0;
            while !matches!(COLUMNS[index].as_bytes(), $name) {
                index += 1;
            }
            index
        }
    };
}

struct Rows<'a, 'out> {
    out: csv::Writer<Piece<'out>>,
    cells: [String; COLUMNS.len()],
    time: String,
    interval: &'a Interval,
}

impl Rows<'_, '_> {
    fn set(&mut self, column: usize, value: impl Display) {
        let _ = write!(self.cells[column], "{value}");
    }

    fn measure(&mut self, column: usize, value: Measure) {
        if let Some(value) = value.get() {
            self.set(column, value);
        }
    }

    fn text(&mut self, column: usize, bytes: &[u8]) {
        self.set(column, guard(escape(bytes)));
    }

    fn finish(&mut self, kind: &str, pid: u32, process: &[u8]) -> csv::Result<()> {
        self.cells[column!(b"time")].push_str(&self.time);
        self.set(column!(b"kind"), kind);
        self.set(column!(b"pid"), pid);
        self.text(column!(b"process"), process);
        self.out.write_record(&self.cells)?;
        self.cells.iter_mut().for_each(String::clear);
        Ok(())
    }

    fn misses(&mut self, misses: u64) {
        self.set(column!(b"misses"), misses);
        let method = match self.interval.method {
            CountMethod::Exact => "exact",
            CountMethod::LowerBound => "lower_bound",
            CountMethod::Estimated => "estimated",
        };
        self.set(column!(b"method"), method);
    }

    fn extras(&mut self, extras: &Extras) {
        let (none, detail) = (FaultCounts::default(), self.interval.detail);
        let counts = extras.get().unwrap_or(&none);
        if detail.minor_faults || detail.stalls {
            self.set(column!(b"minor_faults"), counts.minor_faults);
        }
        if detail.stalls {
            self.set(column!(b"fault_us"), (counts.fault_time + 500) / 1000);
            self.set(column!(b"stall_us"), (counts.stall_time + 500) / 1000);
        }
        if !counts.stalls.is_empty()
            && let Some(cell) =
                super::histogram::encode(counts.stalls.iter().map(|(time, count)| (*time, *count)))
        {
            self.set(column!(b"stall_histogram"), cell);
        }
    }

    fn note(&mut self, note: &Note) -> csv::Result<()> {
        self.text(column!(b"note"), &[note.key.as_str().as_bytes(), &note.value].join(&b'='));
        self.finish("note", self.interval.pid, &self.interval.process)
    }

    fn check(&mut self) -> csv::Result<()> {
        let check = self.interval.check;
        self.set(column!(b"path"), "[unplaced]");
        self.misses(check.misses);
        self.extras(&self.interval.unplaced);
        self.measure(column!(b"counter_misses"), check.counter_misses);
        self.measure(column!(b"task_misses"), check.task_misses);
        self.measure(column!(b"read_bytes"), check.read_bytes);
        self.set(column!(b"lost"), check.lost);
        self.finish("check", self.interval.pid, &self.interval.process)
    }

    fn region(&mut self, row: &RegionRow) -> csv::Result<()> {
        self.measure(column!(b"region"), row.region);
        self.text(column!(b"path"), &row.path);
        self.text(column!(b"tag"), row.tag.as_deref().unwrap_or_default());
        self.misses(row.misses);
        self.extras(&row.extras);
        if let Some(cells) = &row.touches {
            self.measure(column!(b"touched"), cells.touched);
            self.measure(column!(b"written"), cells.written);
            self.measure(column!(b"loaded_touched"), cells.loaded_touched);
            if cells.touched.get().is_some() {
                self.set(
                    column!(b"touch_method"),
                    if cells.is_exact { "exact" } else { "upper_bound" },
                );
            }
        }
        if self.interval.method != CountMethod::Estimated {
            self.set(
                column!(b"repeat_misses"),
                row.extras.get().map_or(0, |counts| counts.repeat_misses),
            );
        }
        self.measure(column!(b"resident"), row.resident);
        self.measure(column!(b"loaded"), row.loaded);
        self.measure(column!(b"evicted"), row.evicted);
        if let Some(address) = row.address.get() {
            self.set(column!(b"address"), format_args!("{address:#x}"));
        }
        self.measure(column!(b"offset"), row.offset);
        self.measure(column!(b"size"), row.size);
        self.measure(column!(b"file_mapped"), row.file_mapped);
        self.measure(column!(b"file_resident"), row.file_resident);
        self.set(column!(b"advice"), row.advice);
        self.measure(column!(b"ended"), row.ended.then_some(1).into());
        let kind = match row.kind {
            RegionKind::File => "file",
            RegionKind::Shm => "shm",
            RegionKind::Anon => "anon",
        };
        self.finish(kind, row.pid, &row.process)
    }
}
