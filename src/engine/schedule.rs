//! When intervals end, and what they are called.

use crate::sys::clock;
use crate::types::{MILLISECOND, Nanos};

/// The wall clock is read once, so that a later step of it disturbs nothing.
pub(super) struct Schedule {
    began: Nanos,
    began_unix: Nanos,
    step_millis: u64,
    unix_millis: u64,
    ends_at: Nanos,
}

impl Schedule {
    pub fn new(interval: std::time::Duration) -> Self {
        let step_millis = interval.as_millis() as u64;
        let step = step_millis * MILLISECOND;
        let (began, unix_time) = (clock::now(), clock::unix_time());
        Self {
            began,
            began_unix: unix_time,
            step_millis,
            unix_millis: unix_time / step * step_millis,
            ends_at: began + (step - unix_time % step),
        }
    }

    pub fn began(&self) -> Nanos {
        self.began
    }

    /// That moment since the Unix epoch.
    pub fn began_unix(&self) -> Nanos {
        self.began_unix
    }

    /// The start of the current interval, as the log names it.
    pub fn unix_millis(&self) -> u64 {
        self.unix_millis
    }

    pub fn ends_at(&self) -> Nanos {
        self.ends_at
    }

    pub fn step_millis(&self) -> u64 {
        self.step_millis
    }

    pub fn step(&self) -> Nanos {
        self.step_millis * MILLISECOND
    }

    pub fn advance(&mut self) {
        self.unix_millis += self.step_millis;
        self.ends_at += self.step();
    }
}
