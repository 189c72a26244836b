//! An interval as rows of CSV.

use std::fmt::{Display, Write};
use std::io;

use super::columns::{COLUMNS, LogColumn};
use super::format::{escape, guard};
use super::{Kind, Method, method_of};
use crate::types::{
    CachedMisses, CountMethod, Extras, FaultCounts, FileId, Interval, Measure, Nanos, Note,
    Pressure, RegionKind, RegionRow, ScopeCells,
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
    let mut rows = RowWriter::new(interval, step_millis, out);
    for note in interval.notes.iter().filter(|note| note.key.precedes_rows()) {
        rows.note(note)?;
    }
    for row in &interval.rows {
        match row.kind {
            RegionKind::File => rows.region(Kind::File, row)?,
            RegionKind::Shm => rows.region(Kind::Shm, row)?,
            RegionKind::Anon => rows.region(Kind::Anon, row)?,
            RegionKind::Read => rows.read(row)?,
        }
    }
    rows.check()?;
    for note in interval.notes.iter().filter(|note| !note.key.precedes_rows()) {
        rows.note(note)?;
    }
    rows.out.flush()
}

/// Only the notes, to follow an interval that has been written already.
pub(crate) fn notes(
    interval: &Interval,
    step_millis: u64,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let mut rows = RowWriter::new(interval, step_millis, out);
    for note in &interval.notes {
        rows.note(note)?;
    }
    rows.out.flush()
}

/// A buffer that grows only as far as it is needed, since most intervals are a few rows.
struct IntervalBuffer<'a> {
    bytes: Vec<u8>,
    out: &'a mut dyn io::Write,
}

impl io::Write for IntervalBuffer<'_> {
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

struct RowWriter<'a, 'out> {
    out: csv::Writer<IntervalBuffer<'out>>,
    cells: [String; COLUMNS.len()],
    time: String,
    interval: &'a Interval,
}

impl<'a, 'out> RowWriter<'a, 'out> {
    fn new(interval: &'a Interval, step_millis: u64, out: &'out mut dyn io::Write) -> Self {
        Self {
            out: csv::WriterBuilder::new()
                .buffer_capacity(1024)
                .from_writer(IntervalBuffer { bytes: Vec::new(), out }),
            cells: std::array::from_fn(|_| String::new()),
            time: seconds(interval.unix_millis, step_millis),
            interval,
        }
    }

    fn set(&mut self, column: LogColumn, value: impl Display) {
        let _ = write!(self.cells[column as usize], "{value}");
    }

    fn measure(&mut self, column: LogColumn, value: Measure) {
        if let Some(value) = value.get() {
            self.set(column, value);
        }
    }

    fn text(&mut self, column: LogColumn, bytes: &[u8]) {
        self.set(column, guard(escape(bytes)));
    }

    fn finish(&mut self, kind: Kind, pid: u32, process: &[u8]) -> csv::Result<()> {
        self.cells[LogColumn::Time as usize].push_str(&self.time);
        self.set(LogColumn::Kind, kind.as_str());
        self.set(LogColumn::Pid, pid);
        self.text(LogColumn::Process, process);
        self.out.write_record(&self.cells)?;
        for cell in &mut self.cells {
            cell.clear();
        }
        Ok(())
    }

    fn misses(&mut self, misses: u64) {
        self.set(LogColumn::Misses, misses);
        self.set(LogColumn::Method, method_of(self.interval.method).as_str());
    }

    fn extras(&mut self, extras: &Extras) {
        let (none, detail) = (FaultCounts::default(), self.interval.detail);
        let counts = extras.get().unwrap_or(&none);
        if detail.has_minor_faults() {
            self.set(LogColumn::MinorFaults, counts.minor_faults);
        }
        if detail.stalls && detail.has_minor_faults() {
            self.set(LogColumn::FaultUs, (counts.fault_time + 500) / 1000);
        }
        if detail.stalls {
            self.set(LogColumn::StallUs, (counts.stall_time + 500) / 1000);
        }
        if !counts.stalls.is_empty()
            && let Some(cell) =
                super::histogram::encode(counts.stalls.iter().map(|(time, count)| (*time, *count)))
        {
            self.set(LogColumn::StallHistogram, cell);
        }
    }

    fn note(&mut self, note: &Note) -> csv::Result<()> {
        self.text(LogColumn::Note, &[note.key.as_str().as_bytes(), &note.value].join(&b'='));
        self.finish(Kind::Note, self.interval.pid, &self.interval.process)
    }

    fn check(&mut self) -> csv::Result<()> {
        let check = self.interval.check;
        self.set(LogColumn::Path, "[unplaced]");
        self.misses(check.misses);
        self.extras(&self.interval.unplaced);
        self.populate(self.interval.unplaced_populate_time());
        self.measure(LogColumn::CounterMisses, check.counter_misses);
        self.measure(LogColumn::TaskMisses, check.task_misses);
        self.measure(LogColumn::KernelMisses, check.kernel_misses);
        self.measure(LogColumn::ReadBytes, check.read_bytes);
        self.set(LogColumn::Lost, check.lost);
        self.pressure(&self.interval.pressure);
        self.finish(Kind::Check, self.interval.pid, &self.interval.process)
    }

    fn pressure(&mut self, pressure: &Pressure) {
        self.measure(LogColumn::MemoryLimit, pressure.memory_limit);
        self.text(LogColumn::LimitFile, pressure.limit_file.as_deref().unwrap_or_default());
        self.measure(LogColumn::LimitHits, pressure.limit_hits);
        self.measure(LogColumn::MemoryUsed, pressure.memory_used);
        self.measure(LogColumn::Reclaimed, pressure.reclaimed);
        self.measure(LogColumn::HostReclaimed, pressure.host_reclaimed);
        self.measure(LogColumn::Refaulted, pressure.refaulted);
        self.measure(LogColumn::SwappedIn, pressure.swapped_in);
    }

    fn scoped(&mut self, cells: &ScopeCells) {
        self.text(LogColumn::Cgroup, &cells.cgroup);
        if let Some(FileId { device, inode, generation }) = cells.file {
            let (major, minor) = (libc::major(device), libc::minor(device));
            self.set(LogColumn::FileId, format_args!("{major}:{minor}:{inode}"));
            if generation != 0 {
                self.set(LogColumn::FileId, format_args!(".{generation}"));
            }
        }
    }

    fn kinds_of_miss(&mut self, extras: &Extras) {
        let none = FaultCounts::default();
        let counts = extras.get().unwrap_or(&none);
        if self.interval.method != CountMethod::Estimated {
            self.set(LogColumn::RepeatMisses, counts.repeat_misses);
            self.set(LogColumn::OrderedMisses, counts.ordered_misses);
        }
        if self.interval.detail.cached_misses != CachedMisses::default() {
            self.set(LogColumn::CachedMisses, counts.cached_misses);
        }
        if counts.swap_misses > 0 {
            self.set(LogColumn::SwapMisses, counts.swap_misses);
        }
    }

    fn populate(&mut self, time: Option<Nanos>) {
        self.measure(
            LogColumn::PopulateUs,
            time.map(|time| time.saturating_add(500) / 1000).into(),
        );
    }

    fn indirect(&mut self, row: &RegionRow) {
        let Some(cells) = &row.indirect else { return };
        self.measure(LogColumn::ReadLoaded, cells.read_loaded);
        if cells.read_loaded != Measure::NONE {
            self.set(LogColumn::ReadMethod, method_of(cells.read_method).as_str());
        }
        self.measure(LogColumn::LeastResident, cells.least_resident);
        self.measure(LogColumn::LeastFileResident, cells.least_file_resident);
    }

    /// It fills none of the columns that a query for regions would add up.
    fn read(&mut self, row: &RegionRow) -> csv::Result<()> {
        self.text(LogColumn::Path, &row.path);
        self.measure(LogColumn::ReadSize, row.size);
        self.measure(LogColumn::ReadResident, row.resident);
        self.indirect(row);
        self.finish(Kind::Read, row.pid, &row.process)
    }

    fn region(&mut self, kind: Kind, row: &RegionRow) -> csv::Result<()> {
        self.measure(LogColumn::Region, row.region);
        self.text(LogColumn::Path, &row.path);
        self.text(LogColumn::Tag, row.tag.as_deref().unwrap_or_default());
        self.misses(row.misses);
        self.extras(&row.extras);
        if let Some(cells) = &row.touches {
            self.measure(LogColumn::Touched, cells.touched);
            self.measure(LogColumn::Written, cells.written);
            self.measure(LogColumn::LoadedTouched, cells.loaded_touched);
            if cells.touched.get().is_some() {
                let method = if cells.is_exact { Method::Exact } else { Method::UpperBound };
                self.set(LogColumn::TouchMethod, method.as_str());
            }
        }
        self.kinds_of_miss(&row.extras);
        if let Some(cells) = &row.scoped {
            self.scoped(cells);
        }
        self.measure(LogColumn::Resident, row.resident);
        self.measure(LogColumn::Loaded, row.loaded);
        if row.loaded.get().is_some() {
            self.set(LogColumn::LoadedMethod, method_of(row.loaded_method).as_str());
        }
        self.measure(LogColumn::Evicted, row.evicted);
        if let Some(address) = row.address.get() {
            self.set(LogColumn::Address, format_args!("{address:#x}"));
        }
        self.measure(LogColumn::Offset, row.offset);
        self.measure(LogColumn::Size, row.size);
        self.measure(LogColumn::FileMapped, row.file_mapped);
        self.measure(LogColumn::FileResident, row.file_resident);
        self.set(LogColumn::Advice, row.advice);
        self.measure(LogColumn::Ended, row.ended.then_some(1).into());
        self.populate(row.populate_time(self.interval.detail));
        self.indirect(row);
        self.finish(kind, row.pid, &row.process)
    }
}
