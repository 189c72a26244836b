//! The log reader and `faultmap report`, on logs that the tests spell out from the format.

#![cfg(feature = "cli")]

#[path = "report/causes.rs"]
mod causes;
#[path = "report/command.rs"]
mod command;
#[path = "report/copies.rs"]
mod copies;
#[path = "report/diff.rs"]
mod diff;
#[path = "report/findings.rs"]
mod findings;
#[path = "report/glance.rs"]
mod glance;
#[path = "report/groups.rs"]
mod groups;
#[path = "report/hosts.rs"]
mod hosts;
#[path = "report/memory.rs"]
mod memory;
#[path = "report/ranking.rs"]
mod ranking;
#[path = "report/reader.rs"]
mod reader;
#[path = "report/resaved.rs"]
mod resaved;
#[path = "report/tags.rs"]
mod tags;
#[path = "report/terminal.rs"]
mod terminal;

const HEADER: &str = "time,kind,pid,process,region,path,tag,misses,method,resident,loaded,evicted,\
    address,offset,size,file_mapped,file_resident,advice,ended,repeat_misses,minor_faults,fault_us,\
    stall_us,stall_histogram,touched,written,touch_method,counter_misses,task_misses,read_bytes,lost,\
    note\n";

/// Builds a log. Cells are given as `column=value`, separated by spaces.
#[derive(Clone)]
struct Log {
    text: String,
    time: String,
    header: String,
}

impl Log {
    fn starting(time: &str, interval: &str) -> Self {
        Self::with_header(HEADER.into(), time, interval)
    }

    /// With the columns that have been added since version 0.1.0.
    fn latest() -> Self {
        let added = ",populate_us,read_loaded,read_method,read_size,read_resident,least_resident,least_file_resident,\
            ordered_misses,swap_misses,memory_limit,limit_file,limit_hits,memory_used,reclaimed,host_reclaimed,refaulted,swapped_in,\
            cgroup,file_id,kernel_misses\n";
        Self::with_header(HEADER.replace('\n', added), "100", "1").note("page_size=4096")
    }

    fn with_header(header: String, time: &str, interval: &str) -> Self {
        let log = Self { text: header.clone(), time: time.into(), header };
        log.note("format=1").note(&format!("interval={interval}")).note("command=db --serve")
    }

    fn new() -> Self {
        Self::starting("100", "1")
    }

    fn at(self, time: impl ToString) -> Self {
        Self { time: time.to_string(), ..self }
    }

    fn row(mut self, kind: &str, text: (&str, &str), cells: &str) -> Self {
        let mut given = vec![("time", &*self.time), ("kind", kind), ("pid", "7"), text];
        given.extend(cells.split_whitespace().map(|cell| cell.split_once('=').unwrap()));
        let cell = |column| given.iter().rfind(|(name, _)| *name == column).map_or("", |c| c.1);
        let quote = |cell: &str| match cell.contains([',', '"', '\n', '\r']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.into(),
        };
        let cells: Vec<_> = self.header.trim().split(',').map(cell).map(quote).collect();
        self.text += &(cells.join(",") + "\n");
        self
    }

    fn note(self, note: &str) -> Self {
        self.row("note", ("note", note), "")
    }

    fn file(self, path: &str, cells: &str) -> Self {
        self.row("file", ("path", path), &format!("process=db method=exact {cells}"))
    }

    fn check(self, cells: &str) -> Self {
        self.row("check", ("path", "[unplaced]"), &format!("misses=0 method=exact {cells}"))
    }

    /// A check row whose counters both grew by `misses`.
    fn counted(self, misses: u64) -> Self {
        self.check(&format!("counter_misses={misses} task_misses={misses}"))
    }

    fn end(self) -> String {
        self.note("exit=0").note("total=exact").note("end=exit").text
    }
}
