//! Black-box tests: the real command and library watch small real programs on the real kernel.
//!
//! Each module is one topic. `support` has the harness, and `tests/programs` the programs.
//! As root, every test also runs as an unprivileged user. Files go under `/var/tmp`, or under
//! `FAULTMAP_TEST_DIR`, which must be on a disk. A failed test leaves its folder there.
#![cfg(feature = "cli")]

pub mod support;

mod advise;
mod attach;
mod cache;
mod cold_starts;
mod counting;
mod curve;
mod doctor;
mod export;
mod file_kinds;
mod findings;
mod fleets;
mod guide;
mod harness;
mod hazards;
mod html;
mod idle;
mod labels;
mod launching;
mod library;
mod log_failures;
mod log_file;
mod log_taken;
mod mappings;
mod neighbours;
mod old_kernels;
mod open_files;
mod others_files;
mod populate;
mod program_failures;
mod queries;
mod reads;
mod real_programs;
mod recorder_failures;
mod residency;
mod stalls;
mod suggestions;
mod surroundings;
mod tags;
mod testbed;
mod timeline;
mod top;
mod touches;
mod trace;
#[cfg(feature = "trap")]
mod trap;
mod trial;
mod turnover;
mod unhooked_advice;
mod without_libc;
mod without_perf;
