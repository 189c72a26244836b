//! The crate's root: `Recorder`, `tag`, and what they take and give.

use std::fmt::Debug;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use faultmap::log::Method;
use faultmap::{Builder, Error, Faults, Recorder, Summary, Tag, Totals, tag};

use crate::AutoTraits;

implements!(Recorder: AutoTraits + Debug);
const _: fn() -> Builder = Recorder::builder;
const _: fn(&Recorder) -> Result<Summary, Error> = Recorder::snapshot;
const _: fn(Recorder) -> Result<Summary, Error> = Recorder::finish;

implements!(Builder: AutoTraits + Clone + Debug);
const _: fn(Builder, Duration) -> Builder = Builder::interval;
const _: fn(Builder, bool) -> Builder = Builder::changes_only;
const _: fn(Builder, bool) -> Builder = Builder::perf;
const _: fn(Builder, u64, NonZeroUsize) -> Builder = Builder::rotate;
const _: fn(Builder, bool) -> Builder = Builder::stalls;
const _: fn(Builder, bool) -> Builder = Builder::stacks;
const _: fn(Builder, Faults) -> Builder = Builder::faults;
const _: fn(Builder) -> Result<Recorder, Error> = Builder::start;

fn _builder_takes_any_path<P: Into<PathBuf>>() -> [fn(Builder, P) -> Builder; 3] {
    [Builder::log, Builder::labels, Builder::trace]
}

implements!(Faults: AutoTraits + Copy + Debug + Default + Eq);
const _: [Faults; 2] = [Faults::Major, Faults::All];

implements!(Summary: AutoTraits + Clone + Debug);
fields!(Summary {
    misses: u64,
    unplaced: u64,
    lost: u64,
    method: Method,
    warnings: Vec<String>,
    ..
});
const _: for<'a> fn(&'a Summary, &str) -> Option<&'a Totals> = Summary::tag;

fn _summary_takes_any_path<P: AsRef<Path>>() -> fn(&Summary, P) -> Option<&Totals> {
    Summary::file
}

fn _summary_lists_tags(summary: &Summary) -> impl Iterator<Item = (&str, &Totals)> + AutoTraits {
    summary.tags()
}

fn _summary_lists_files(summary: &Summary) -> impl Iterator<Item = (&Path, &Totals)> + AutoTraits {
    summary.files()
}

implements!(Totals: AutoTraits + Copy + Debug + Default + Eq);
fields!(Totals {
    misses: u64,
    repeat_misses: Option<u64>,
    minor_faults: Option<u64>,
    stall: Option<Duration>,
    touched: Option<u64>,
    ..
});

implements!(Tag: AutoTraits + Debug + 'static);

fn _any_slice_can_be_tagged<T>() -> fn(&str, &[T]) -> Tag {
    tag::<T>
}

implements!(Error: std::error::Error + Send + Sync + Unpin);
variant!(Error::Setting { name: &'static str, value: String, why: String });
variant!(Error::Log { path: PathBuf, cause: io::Error });
variant!(Error::Trace { path: PathBuf, cause: io::Error });
variant!(Error::Metrics { address: String, cause: io::Error });
variant!(Error::System { action: String, cause: io::Error });
const _: fn(String) -> Error = Error::Labels;
const _: Error = Error::Stopped;
const _: fn(String) -> Error = Error::Incomplete;

#[test]
fn only_misses_are_recorded_by_default() {
    assert_eq!(Faults::default(), Faults::Major);
}

#[test]
fn dropping_a_recorder_or_a_tag_does_something() {
    assert!(std::mem::needs_drop::<Recorder>() && std::mem::needs_drop::<Tag>());
}
