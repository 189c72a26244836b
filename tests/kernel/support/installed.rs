//! Finds the other people's programs that some tests need.

use std::process::Command;

use super::unsupported;

/// The one that `.ci/install` makes, then the system's. Every user can run these.
const PYTHONS: [&str; 2] = ["/opt/faultmap-venv/bin/python3", "/usr/bin/python3"];

/// Whether `TOOL ARGUMENT` succeeds. If not, says that the host cannot support the test.
#[track_caller]
pub fn has_tool(tool: &str, argument: &str) -> bool {
    let found = succeeds(Command::new(tool).env("PATH", super::lab::PATH).arg(argument));
    if !found {
        unsupported(&format!("{tool} is not installed; see .ci/install"));
    }
    found
}

/// A Python that can import `modules`. If there is none, says that the host cannot support the test.
#[track_caller]
pub fn python_with(modules: &str) -> Option<&'static str> {
    let import = format!("import {modules}");
    // `-I` hides the caller's own packages, which a case's programs do not see either.
    let found = PYTHONS.into_iter().find(|p| succeeds(Command::new(p).args(["-I", "-c", &import])));
    if found.is_none() {
        unsupported(&format!("none of {PYTHONS:?} has {modules}; see .ci/install"));
    }
    found
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
