//! What the project aims for, beside what was measured.

use crate::mode::Mode;
use crate::series::{ALL_CPU, ANSWER, Figure, LOG, LOST, Series, WHOLE};
use crate::table;

enum Measure {
    /// A figure as a ratio to another mode's.
    Ratio(Figure, Mode),
    /// Milliseconds beyond the bare run's, divided by this.
    Extra(f64),
    Megabytes,
    MemoryToPerf,
    IdlePercent,
    MostLost,
}

use Measure::{Extra, IdlePercent, Megabytes, MemoryToPerf, MostLost, Ratio};

const TO_BARE: Measure = Ratio(WHOLE, Mode::Bare);
const TO_PERF: Measure = Ratio(WHOLE, Mode::Perf);

/// The workload, what is measured, and the most that it may be.
const TARGETS: &[(&str, &str, Measure, f64)] = &[
    ("misses", "time, to bare", TO_BARE, 1.02),
    ("misses", "time, to perf", TO_PERF, 1.0),
    ("misses", "log size, to perf", Ratio(LOG, Mode::Perf), 0.01),
    ("misses", "CPU to record and report, to perf", Ratio(ALL_CPU, Mode::Perf), 1.0),
    ("misses", "recorder's memory, MB", Megabytes, 16.0),
    ("misses", "recorder's memory, to perf", MemoryToPerf, 1.0),
    ("lmdb", "time, to bare", TO_BARE, 1.02),
    ("lmdb", "time, to perf", TO_PERF, 1.0),
    ("warm", "time, to bare", TO_BARE, 1.01),
    ("malloc", "time, to bare", TO_BARE, 1.01),
    ("mmap", "time, to bare", TO_BARE, 1.25),
    ("mmap", "time, to perf", TO_PERF, 1.0),
    ("script", "ms more for each exec", Extra(1000.0), 0.25),
    ("true", "ms more", Extra(1.0), 4.0),
    ("answer", "time to the answer, to perf", Ratio(ANSWER, Mode::Perf), 0.1),
    ("answer", "the same, to --no-bpf-event", Ratio(ANSWER, Mode::PerfWithoutBpf), 0.25),
    ("idle", "recorder's memory, MB", Megabytes, 16.0),
    ("idle", "percent of a core", IdlePercent, 0.05),
    ("flood", "samples lost with --faults all", MostLost, 0.0),
];

impl Measure {
    fn of(&self, mode: Mode, all: &[Series]) -> Option<f64> {
        let find = |mode| all.iter().find(|series| series.mode == mode);
        let own = find(mode)?;
        Some(match *self {
            Ratio(figure, other) => own.ratio(find(other)?, figure)?.median,
            Extra(count) => {
                own.against(find(Mode::Bare)?, WHOLE, |own, bare| own - bare)?.median * 1e3 / count
            }
            Megabytes => own.watched.peak_memory? as f64 / 1e6,
            MemoryToPerf => {
                own.watched.peak_memory? as f64 / find(Mode::Perf)?.watched.peak_memory? as f64
            }
            IdlePercent => own.watched.steady_cpu? * 100.0,
            MostLost => {
                all.last().filter(|last| mode == Mode::Run && last.mode != mode)?.spread(LOST)?.high
            }
        })
    }
}

pub fn print(results: &[(&str, Vec<Series>)]) {
    let rows = TARGETS.iter().filter_map(|(workload, what, measure, most)| {
        let (_, all) = results.iter().find(|(name, _)| name == workload)?;
        let [preloaded, run] =
            [Mode::Preloaded, Mode::Run].map(|mode| match measure.of(mode, all) {
                Some(figure) => format!(
                    "{figure:.*}{}",
                    if figure < 0.01 { 4 } else { 3 },
                    if figure > *most { " MISSED" } else { "" }
                ),
                None => "-".into(),
            });
        Some([workload.to_string(), what.to_string(), most.to_string(), preloaded, run])
    });
    table::print_rows(["workload", "figure", "at most", "preloaded", "faultmap run"], rows);
}
