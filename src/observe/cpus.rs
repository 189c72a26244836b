//! The CPUs that are online. A host can have many more that are only possible, and may add those later.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::sys::perf::cpu_count;

pub(super) struct Cpus {
    /// Every CPU that has been online.
    known: BTreeSet<u32>,
    possible: usize,
    online: Option<File>,
}

impl Cpus {
    pub fn new() -> Self {
        let possible = fs::read_to_string("/sys/devices/system/cpu/possible").unwrap_or_default();
        Self {
            known: BTreeSet::new(),
            possible: parse_list(&possible).count(),
            online: File::open("/sys/devices/system/cpu/online").ok(),
        }
    }

    /// Those that no earlier call has given. It costs nothing once all possible ones are known.
    pub fn take_new(&mut self) -> Vec<u32> {
        if !self.known.is_empty() && self.known.len() >= self.possible {
            return Vec::new();
        }
        let mut buffer = [0; 4096];
        let length = self.online.as_ref().and_then(|file| file.read_at(&mut buffer, 0).ok());
        let mut cpus: Vec<u32> = match length {
            Some(length) => parse_list(&String::from_utf8_lossy(&buffer[..length])).collect(),
            None => (0..cpu_count()).collect(),
        };
        // In some containers that list is made up, and numbers the CPUs from 0.
        if let Ok(allowed) = sched_getaffinity(None) {
            cpus.extend(
                (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).map(|cpu| cpu as u32),
            );
        }
        cpus.retain(|cpu| self.known.insert(*cpu));
        cpus
    }
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> impl Iterator<Item = u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten()
}
