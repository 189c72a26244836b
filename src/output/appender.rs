//! Writes each interval to the file that the log is in by then, whoever has rotated it.

use std::io;
use std::path::Path;

use super::part_notes::PartNotes;
use super::rotation::{Limits, NextFile, Rotation};
use super::unwritten::Unwritten;
use super::whereabouts::{LogWhereabouts, SharedWhereabouts};
use crate::log::file::LogFile;
use crate::log::recovery::{Recovery, recover};
use crate::log::render::{self, seconds};
use crate::types::{Interval, Note, NoteKey};

pub(super) struct LogAppender {
    log: LogFile,
    parts: PartNotes,
    rotation: Option<Rotation>,
    whereabouts: SharedWhereabouts,
    unwritten: Unwritten,
    step_millis: u64,
    /// The time of the interval that follows the last one written.
    next_millis: u64,
}

impl LogAppender {
    pub fn new(
        log: LogFile,
        limits: Limits,
        whereabouts: SharedWhereabouts,
        step_millis: u64,
        first_millis: u64,
    ) -> Self {
        Self {
            rotation: Rotation::new(&log, limits),
            log,
            parts: PartNotes::default(),
            whereabouts,
            unwritten: Unwritten::default(),
            step_millis,
            next_millis: first_millis,
        }
    }

    pub fn log(&self) -> &LogFile {
        &self.log
    }

    pub fn write(&mut self, mut interval: Interval) -> io::Result<()> {
        self.unwritten.move_into(&mut interval);
        if let Err(error) = self.recover_file(&mut interval) {
            self.unwritten = Unwritten::of(interval);
            return Err(error);
        }
        if interval.unix_millis > self.next_millis {
            let gap = seconds(interval.unix_millis - self.next_millis, self.step_millis);
            // First, since `end` has to be the last row.
            interval.notes.insert(0, Note::new(NoteKey::Gap, gap));
        }
        let whole_check = interval.check;
        self.parts.add_to(&mut interval);
        let mut next = None;
        if let Some(rotation) = &mut self.rotation {
            next = rotation.end_file_if_full(&self.log, self.parts.written(), &mut interval);
        }

        let written = self.log.append_csv(|out| render::interval(&interval, self.step_millis, out));
        if let Err(error) = written {
            if let Some(next) = next {
                next.discard(&mut interval);
            }
            self.unwritten = Unwritten::of(Interval { check: whole_check, ..interval });
            return Err(error);
        }
        self.next_millis = interval.unix_millis + self.step_millis;
        self.parts.count_written(&interval);

        let Some((rotation, NextFile { log, held_back })) = self.rotation.as_ref().zip(next) else {
            return Ok(());
        };
        self.log = log;
        self.unwritten = Unwritten::counts(held_back);
        self.parts.begin_file();
        rotation.rename_files(&mut self.log)
    }

    /// Finds a file for `interval` if the last one was taken away, and has the interval say so.
    fn recover_file(&mut self, interval: &mut Interval) -> io::Result<()> {
        let Some(disturbance) = self.log.disturbance() else { return Ok(()) };
        let (mut path, home) = (self.whereabouts.get().path, self.log.home().map(Path::to_owned));
        let happened = format!("the log {path:?} was {}", disturbance.as_str());
        let sequel = match recover(&mut self.log, disturbance)? {
            Recovery::Unchanged => "it goes on in the same file".into(),
            Recovery::Restarted => {
                self.parts.begin_file();
                "it starts again there, without its earlier rows".into()
            }
            Recovery::Replaced(left) => {
                self.close(*left, interval);
                if self.log.home() != home.as_deref() {
                    path = self.log.path().into();
                }
                format!("it goes on in a new file {path:?}, without its earlier rows")
            }
        };
        let mishap = format!("{happened}; {sequel}");
        // First, since `end` has to be the last row.
        interval.notes.insert(0, Note::warning(&mishap));
        self.whereabouts.set(LogWhereabouts { path, mishap: Some(mishap) });
        Ok(())
    }

    /// Ends a file that a new one has replaced. It gets no more rows, as it may be compressed by now.
    fn close(&mut self, mut left: LogFile, next: &Interval) {
        if let Some(rotation) = &mut self.rotation {
            rotation.follow(&self.log);
        }
        let Some(sums) = self.parts.begin_file() else { return };
        left.forget_name();
        if left.disturbance().is_some() {
            return;
        }
        let last = Interval {
            unix_millis: self.next_millis - self.step_millis,
            pid: next.pid,
            process: next.process.clone(),
            notes: sums.closing_notes().into(),
            ..Interval::default()
        };
        let _ = left.append_csv(|out| render::notes(&last, self.step_millis, out));
    }
}
