//! The shared memory of `--advise`: the recorder posts the rules, and hooks say what became of them.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use super::rules::MAX_TEXT;
use super::rules::Rules;

/// Bits of [`Board::troubles`].
pub(crate) const SANDBOXED: u64 = 1;
pub(crate) const NAMELESS: u64 = 2;
pub(crate) const CROWDED: u64 = 4;

/// What the warning says of a rule that had nothing to do.
const UNMATCHED: &str =
    "matched no mapping (executables, libraries, and static and Go programs are out of reach)";

const TROUBLES: [(u64, &str); 3] = [
    (SANDBOXED, "a process sandboxed itself, and got no advice from then on"),
    (NAMELESS, "some files got no advice, since /proc did not give their paths"),
    (
        CROWDED,
        "a process had over 4,096 advised mappings, so its own advice may have won on the older ones",
    ),
];

/// It is posted before any process joins, and guards no other data, so relaxed ordering is enough.
#[repr(C, align(64))]
#[derive(Debug)]
pub(crate) struct Board {
    /// These three have a bit for each rule.
    pub(crate) matched: AtomicU64,
    pub(crate) refused: AtomicU64,
    pub(crate) too_large: AtomicU64,
    pub(crate) troubles: AtomicU64,
    /// Bytes that `populate` and `willneed` may still read, in all processes together.
    pub(crate) allowance: AtomicU64,
    /// Ends at a NUL.
    text: [AtomicU8; MAX_TEXT],
}

impl Board {
    pub fn post(&self, rules: &Rules, allowance: u64) {
        self.text
            .iter()
            .zip(rules.to_string().bytes())
            .for_each(|(to, byte)| to.store(byte, Relaxed));
        self.allowance.store(allowance, Relaxed);
    }

    pub(crate) fn rules(&self) -> Option<Rules> {
        let text = self.text.iter().map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0);
        String::from_utf8(text.collect()).ok()?.parse().ok()
    }

    pub fn has_unmatched_rule(&self) -> bool {
        self.rules().is_some_and(|rules| rules.among(!self.matched.load(Relaxed)).next().is_some())
    }

    /// Where the rules were not followed, if anywhere.
    pub fn shortfall(&self) -> Option<String> {
        let rules = self.rules()?;
        let mut parts = Vec::new();
        for (bits, what) in [
            (!self.matched.load(Relaxed), UNMATCHED),
            (self.refused.load(Relaxed), "was refused by the kernel for some mappings"),
            (
                self.too_large.load(Relaxed),
                "was left out where it would have read over half of the available memory",
            ),
        ] {
            let names: Vec<_> = rules.among(bits).map(|rule| format!("{:?}", rule.1)).collect();
            parts
                .extend((!names.is_empty()).then(|| format!("advice {} {what}", names.join(", "))));
        }
        let troubles = TROUBLES.iter().filter(|(bit, _)| self.troubles.load(Relaxed) & bit != 0);
        parts.extend(troubles.map(|(_, text)| text.to_string()));
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}
