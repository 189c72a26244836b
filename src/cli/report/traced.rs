//! What a trace adds to a report: the functions, the threads and the libraries that faulted.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::analysis::Analysis;
use crate::cli::export::{ExportError, Function, Trace};
use crate::cli::logs::layout::TableRoom;
use crate::cli::logs::remarks;
use crate::cli::table::Grid;
use crate::cli::text::{count, keep_end, keep_start, nanos, printable, share};
use crate::log::format::escape;
use crate::trace::{Fault, Header};

#[derive(Clone, Copy, Default)]
struct TracedCounts {
    misses: u64,
    minor_faults: u64,
    stall_ns: u64,
}

impl TracedCounts {
    fn add(&mut self, fault: &Fault) {
        self.misses += u64::from(fault.is_major);
        self.minor_faults += u64::from(!fault.is_major);
        self.stall_ns = self.stall_ns.saturating_add(fault.stall_ns().unwrap_or(0));
    }
}

/// A thread's faults, and its latest name.
type NamedThread = (TracedCounts, Arc<[u8]>);

/// The faults on one file's pages.
#[derive(Default)]
struct FaultedFile {
    counts: TracedCounts,
    faulted: roaring::RoaringTreemap,
    /// The most that the file was seen to have.
    pages: Option<u64>,
}

/// One line of a list, for both renderings.
struct TracedLine {
    counts: TracedCounts,
    name: String,
    cells: Vec<String>,
    fields: Value,
}

/// A trace's faults, added up.
pub struct TraceSums {
    path: PathBuf,
    header: Header,
    is_whole: bool,
    functions: Vec<TracedLine>,
    threads: Vec<TracedLine>,
    libraries: Vec<TracedLine>,
    warnings: Vec<String>,
}

impl TraceSums {
    /// Reads the trace that was recorded with the logs of `analysis`, and shows `watch` every fault.
    pub fn read(
        path: &Path,
        analysis: &Analysis,
        mut watch: impl FnMut(&Fault),
    ) -> Result<Self, ExportError> {
        let mut trace = Trace::open(path)?;
        let header = trace.header().clone();
        let mut functions = FxHashMap::<_, TracedCounts>::default();
        let mut threads = FxHashMap::<_, NamedThread>::default();
        let mut files = FxHashMap::<_, FaultedFile>::default();
        let (mut code, mut modules) = (FxHashSet::default(), Arc::default());
        while let Some(fault) = trace.next_fault()? {
            watch(&fault);
            functions.entry(Function::of(&fault, &mut trace.symbols)).or_default().add(&fault);
            let thread = threads.entry((fault.thread.pid, fault.thread.tid)).or_default();
            thread.0.add(&fault);
            if !fault.thread.name.is_empty() {
                thread.1 = fault.thread.name.clone();
            }
            if !Arc::ptr_eq(&modules, &fault.thread.modules) {
                modules = fault.thread.modules.clone();
                code.extend(modules.iter().map(|module| module.file.path.clone()));
            }
            if let Some((file, offset)) =
                fault.area.as_ref().and_then(|a| a.file.as_ref()).zip(fault.offset())
            {
                let paged = files.entry(file.path.clone()).or_default();
                paged.counts.add(&fault);
                paged.faulted.insert(offset / header.page_size);
                paged.pages =
                    paged.pages.max(file.size.map(|size| size.div_ceil(header.page_size)));
            }
        }
        let mut warnings = trace.warnings();
        let logged = remarks::warnings(analysis);
        warnings.retain(|warning| !logged.contains(warning));
        warnings.extend(remarks::doubt_of_trace(analysis, &header));
        Ok(Self {
            path: path.into(),
            header,
            is_whole: trace.is_whole(),
            functions: ranked(functions.into_iter().map(function_line)),
            threads: ranked(threads.into_iter().map(thread_line)),
            libraries: ranked(
                files.into_iter().filter(|file| code.contains(&file.0)).map(library_line),
            ),
            warnings,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the three lists, to follow a table.
    pub(super) fn write_table(&self, out: &mut impl Write, layout: TableRoom) -> io::Result<()> {
        type Shorten = fn(&str, usize) -> String;
        let lists: [(_, &[_], _, Shorten); 3] = [
            (&self.functions, &[], "function", keep_start),
            (&self.threads, &["pid", "tid"], "thread", keep_start),
            (&self.libraries, &["pages", "of all"], "library", keep_end),
        ];
        for (lines, details, title, shorten) in lists.into_iter().filter(|list| !list.0.is_empty())
        {
            let titles = [&self.measured(["misses", "minor", "stalled"]), details].concat();
            // Without stalls, this leaves them by misses.
            let mut lines = Vec::from_iter(lines);
            lines.sort_by_key(|line| Reverse(line.counts.stall_ns));
            let (top, rest) = lines.split_at(layout.lines.min(lines.len()));
            let rows: Vec<_> = top.iter().map(|line| self.cells(line)).collect();
            let mut grid = Grid::new(&titles);
            for cells in &rows {
                grid.fit(cells);
            }
            let room = layout.width.unwrap_or(usize::MAX).saturating_sub(grid.width()).max(16);
            writeln!(out)?;
            grid.write(out, &titles, title)?;
            for (cells, line) in rows.iter().zip(top) {
                grid.write(out, cells, &shorten(&printable(&line.name), room))?;
            }
            if !rest.is_empty() {
                let more = format!("({} more; see --format json)", count(rest.len() as u64));
                grid.write(out, &vec![""; titles.len()], &more)?;
            }
        }
        if self.threads.is_empty() {
            writeln!(out, "note: the trace has no faults")?;
        }
        for text in &self.warnings {
            writeln!(out, "warning: {}", printable(text))?;
        }
        Ok(())
    }

    /// Those of misses, minor faults and stall that were recorded.
    fn measured<T>(&self, all: [T; 3]) -> Vec<T> {
        let known = [true, self.header.has_minor_faults, self.header.has_stalls];
        all.into_iter().zip(known).filter_map(|(one, is_known)| is_known.then_some(one)).collect()
    }

    fn cells(&self, line: &TracedLine) -> Vec<String> {
        let TracedCounts { misses, minor_faults, stall_ns } = line.counts;
        let mark = if self.is_whole { "" } else { "≥" };
        let sums = [count(misses), count(minor_faults), nanos(stall_ns)];
        [self.measured(sums.map(|sum| format!("{mark}{sum}"))), line.cells.clone()].concat()
    }

    /// Every line of the three lists.
    pub(super) fn json(&self) -> Value {
        let object = |TracedLine { counts, fields, .. }: &TracedLine| {
            let mut fields = fields.clone();
            fields["misses"] = json!(counts.misses);
            fields["minor_faults"] =
                json!(self.header.has_minor_faults.then_some(counts.minor_faults));
            fields["stall_us"] = json!(self.header.has_stalls.then_some(counts.stall_ns / 1000));
            fields
        };
        let list = |lines: &[TracedLine]| lines.iter().map(object).collect::<Value>();
        json!({
            "method": if self.is_whole { "exact" } else { "lower_bound" },
            "warnings": self.warnings,
            "functions": list(&self.functions),
            "threads": list(&self.threads),
            "libraries": list(&self.libraries),
        })
    }
}

fn ranked(lines: impl Iterator<Item = TracedLine>) -> Vec<TracedLine> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_cached_key(|TracedLine { counts, fields, .. }| {
        (Reverse((counts.misses, counts.stall_ns, counts.minor_faults)), fields.to_string())
    });
    lines
}

fn function_line((function, counts): (Function, TracedCounts)) -> TracedLine {
    let name = match &function.name {
        Some(name) => format!("{name} ({})", function.library_name()),
        None => function.label(),
    };
    let fields = json!({"symbol": function.name.as_deref(), "library": &*function.library});
    TracedLine { counts, name, cells: Vec::new(), fields }
}

fn thread_line(((pid, tid), (counts, name)): ((u32, u32), NamedThread)) -> TracedLine {
    let name = escape(&name).into_owned();
    let fields = json!({"pid": pid, "tid": tid, "thread": name});
    TracedLine { counts, name, cells: vec![pid.to_string(), tid.to_string()], fields }
}

fn library_line(
    (path, FaultedFile { counts, faulted, pages }): (Arc<[u8]>, FaultedFile),
) -> TracedLine {
    let (name, faulted) = (escape(&path).into_owned(), faulted.len());
    let cells = vec![count(faulted), pages.map_or("-".into(), |pages| share(faulted, pages))];
    let fields = json!({"path": name, "faulted_pages": faulted, "pages": pages});
    TracedLine { counts, name, cells, fields }
}
