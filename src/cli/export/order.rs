//! Each file's pages, and each library's functions, in order of first fault.
//!
//! A page that readahead or fault-around brought in is missing, unless it took a recorded minor fault.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::io::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::faults::{number, text};
use super::{ExportError, Trace};
use crate::cli::symbols::Symbol;
use crate::log::format::guard;

const COLUMNS: [&str; 7] = ["kind", "path", "offset", "size", "symbol", "linker_symbol", "time_ns"];

/// What faulted, file by file.
#[non_exhaustive]
pub struct Order {
    /// The recording machine's.
    pub page_size: u64,
    /// In order of first fault.
    pub files: Vec<FileOrder>,
}

/// What faulted of one file.
#[derive(Default)]
pub struct FileOrder {
    /// As the program saw it.
    pub path: Arc<[u8]>,
    /// By offset.
    pages: FirstSeen<u64, ()>,
    functions: FirstSeen<Option<u64>, Arc<Symbol>>,
}

/// The earliest time of each key. A trace is not quite in order of time, so ties go by arrival.
struct FirstSeen<K, V>(FxHashMap<K, (u64, usize, V)>);

impl<K, V> Default for FirstSeen<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V> FirstSeen<K, V> {
    fn add(&mut self, key: K, time_ns: u64, value: impl FnOnce() -> V) -> &mut V {
        let arrival = self.0.len();
        let first = match self.0.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((time_ns, arrival, value())),
        };
        first.0 = first.0.min(time_ns);
        &mut first.2
    }

    fn in_order(&self) -> impl Iterator<Item = (&K, u64, &V)> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_unstable_by_key(|(_, first)| (first.0, first.1));
        all.into_iter().map(|(key, first)| (key, first.0, &first.2))
    }
}

/// No trace has every function that ran.
fn missing_functions(has_minor_faults: bool) -> String {
    let record = if has_minor_faults { "" } else { " with --faults all," };
    format!(
        "only functions that took a fault are listed. Others are missing, since a fault maps the pages \
         around its own (fault-around), and a page holds many functions. For the first that runs on each \
         page, record{record} while /sys/kernel/debug/fault_around_bytes is the size of a page, which takes \
         root. For every function, build with -finstrument-functions"
    )
}

impl Order {
    /// Reads the pages, and the functions that faulted: on their own code or on anything else.
    pub fn of_pages_and_functions(trace: &mut Trace) -> Result<Self, ExportError> {
        let page_size = trace.header().page_size;
        let mut files = FirstSeen::default();
        while let Some(fault) = trace.next_fault()? {
            let time = fault.time_ns;
            if let Some((area, offset)) = fault.area.as_ref().zip(fault.offset()) {
                let file = files.add(area.path.clone(), time, FileOrder::default);

                file.pages.add(offset - offset % page_size, time, || ());
            }
            let frame = fault.instruction();
            if let Some(library) = &frame.file
                && let Some(symbol) = trace.symbols.function(&frame, &fault)
            {
                let file = files.add(library.path.clone(), time, FileOrder::default);
                file.functions.add(symbol.offset, time, || symbol);
            }
        }
        trace.lacks.push(missing_functions(trace.header().has_minor_faults));
        let mut files: Vec<_> = files.0.into_iter().collect();
        files.sort_unstable_by_key(|(_, first)| (first.0, first.1));
        let files = files.into_iter().map(|(path, first)| FileOrder { path, ..first.2 }).collect();
        Ok(Self { page_size, files })
    }

    /// Writes a header, and for each file its pages and then its functions.
    pub fn write_csv(&self, out: impl Write) -> Result<(), ExportError> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(COLUMNS)?;
        for file in &self.files {
            let path = text(Some(&file.path));
            let mut row = |kind: &str, offset, size, names: [&str; 2], time| {
                let [name, linker_name] = names.map(|name| guard(name.into()));
                let [offset, size, time] = [offset, size, Some(time)].map(number);
                csv.write_record([kind, &path, &offset, &size, &name, &linker_name, &time])
            };
            for (&offset, time, ()) in file.pages.in_order() {
                row("page", Some(offset), Some(self.page_size), ["", ""], time)?;
            }
            for (&offset, time, symbol) in file.functions.in_order() {
                row("function", offset, symbol.size, [&symbol.name, &symbol.linker_name], time)?;
            }
        }
        Ok(csv.flush()?)
    }
}
