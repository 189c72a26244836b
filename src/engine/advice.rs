//! How far advice passed the hooks, and where the rules of `--advise` did not hold.

use std::sync::atomic::Ordering::Relaxed;

use super::observers::Observers;
use crate::labels::Rules;
use crate::log::format::escape;
use crate::model::{Model, UnreportedAdvice};
use crate::types::{Note, NoteKey, WarningCause};

#[derive(Default)]
pub(super) struct AdviceOutcome {
    /// For the end of the log.
    pub notes: Vec<Note>,
    /// The warning among them, if any.
    pub shortfall: Option<String>,
}

impl AdviceOutcome {
    pub fn of(observers: &Observers, model: &Model) -> Self {
        let Some(server) = observers.hook_server() else { return Self::default() };
        // A hook's report may have been lost, and then the advice did pass it.
        let unreported = if observers.lost() == 0 { model.unreported_advice() } else { &[] };
        let mut notes = Vec::new();
        if server.header().has_seen_file.load(Relaxed) == 0 {
            notes.push(Note::new(NoteKey::Unhooked, "mmap"));
        } else if !unreported.is_empty() {
            notes.push(Note::new(NoteKey::Unhooked, "madvise"));
        }

        let overridden = server.rules().and_then(|rules| overridden(rules, unreported));
        if server.has_unmatched_rule() {
            notes.push(WarningCause::UnmatchedAdvice.note());
        } else if overridden.is_some() {
            notes.push(WarningCause::OverriddenAdvice.note());
        }
        let parts = Vec::from_iter(server.advice_shortfall().into_iter().chain(overridden));
        let shortfall = (!parts.is_empty()).then(|| parts.join("; "));
        notes.extend(shortfall.iter().map(Note::warning));
        Self { notes, shortfall }
    }
}

/// The warning about the first rule that the program has undone.
fn overridden(rules: &Rules, unreported: &[UnreportedAdvice]) -> Option<String> {
    unreported.iter().find_map(|UnreportedAdvice { path, pattern, .. }| {
        let path = escape(path);
        let rule = rules.contradicted_by(&path, *pattern)?;
        let theirs = if pattern.is_empty() { "normal".into() } else { pattern.to_string() };
        Some(format!(
            "advice {rule:?} did not hold: the program advised {theirs} for {path:?} by a call that \
             bypasses the library, so change it in the program"
        ))
    })
}
