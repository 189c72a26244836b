//! CPython's own tests give the same result, test by test.

use std::time::Duration;

use super::Hazard;
use crate::support::{Lab, Launcher, User, every_way, python_with};

fn compare(lab: &Lab, python: &str, suite: &str, at_least: u64, has_touches: bool) {
    lab.write("verdicts.py", include_str!("../../programs/hazards/verdicts.py"));
    let hazard =
        Hazard { has_touches, ..Hazard::command(lab, python).args(["verdicts.py", suite]) };
    // The suites mostly sleep, so the two runs go side by side.
    let mut bare = lab.spawn(lab.command(python).args(["verdicts.py", suite]));
    let mut recording = hazard.launch().spawn();
    let patience = Duration::from_secs(600);
    bare.wait_at_most(patience);
    recording.wait_at_most(patience);
    let (bare, (out, _)) = (bare.wait().success(), recording.finish_eventually());

    let differences: Vec<_> =
        bare.stdout.lines().zip(out.stdout.lines()).filter(|(bare, out)| bare != out).collect();
    assert_eq!(differences, []);
    assert_eq!(out.value("passed"), bare.value("passed"));
    assert!(bare.value("passed") >= at_least, "{bare:#?}");
}

#[test]
fn test_mmap_gives_the_same_results() {
    if let Some(python) = python_with("test.test_mmap") {
        every_way(|lab| {
            for has_touches in [false, true] {
                compare(lab, python, "test.test_mmap", 30, has_touches)
            }
        });
    }
}

#[test]
fn test_subprocess_gives_the_same_results() {
    let lab = Lab::new(Launcher::Preload, User::Unprivileged);
    if let Some((lab, python)) = lab.zip(python_with("test.test_subprocess")) {
        compare(&lab, python, "test.test_subprocess", 250, false);
    }
}

#[test]
fn test_subprocess_gives_the_same_results_with_touches() {
    let lab = Lab::new(Launcher::Run, User::Unprivileged);
    if let Some((lab, python)) = lab.zip(python_with("test.test_subprocess")) {
        compare(&lab, python, "test.test_subprocess", 250, true);
    }
}
