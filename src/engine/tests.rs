//! A whole engine, recording the test's own process.

use super::{Config, HostOptions, OpenedRecording, Placement, Platform, RecordingFailure};
use crate::log::Reader;
use crate::observe::perf::Reach;

#[test]
fn a_panic_is_in_the_log_which_has_no_end_and_the_program_is_released_with_a_line_to_print() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config { log: Some(folder.path().join("log")), perf: false, ..Config::default() };
    let platform = Platform::check(Placement::InsideProgram).unwrap();
    let hooks = platform.hook_server().unwrap();
    let shared = hooks.shared.clone();
    let host = HostOptions {
        hooks: Some(hooks),
        is_started_by_library: true,
        ..HostOptions::new(std::process::id(), Reach::ThreadsOnly)
    };
    let started = OpenedRecording::open(platform, &config, host).unwrap().start().unwrap();

    let outcome = started.engine.run(|engine| {
        engine.step(&[]);
        panic!("region {} is gone", std::hint::black_box(7));
    });

    let Err(RecordingFailure::Panicked(line)) = outcome else { panic!("{outcome:?}") };
    assert!(line.contains("incomplete") && line.contains("region 7 is gone"), "{line}");

    let rows: Vec<_> = Reader::open(&started.log_path).unwrap().map(Result::unwrap).collect();
    let note = |wanted: &str| {
        let mut notes = rows.iter().filter_map(|row| row.split_note());
        notes.rfind(|(key, _)| *key == wanted).map(|(_, value)| value)
    };
    assert!(note("format").is_some());
    assert_eq!(
        [note("warning"), note("total"), note("end")],
        [Some(&*line), Some("partial"), None]
    );

    let header = shared.header();
    assert_eq!(header.warning().as_bytes(), line.as_bytes());
    assert!(header.may_exit());
}
