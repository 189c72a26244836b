//! The shared memory of `--advise`: the recorder posts the rules, and hooks say what became of them.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

/// Each has a bit in a word.
pub(crate) const MAX_RULES: usize = 64;
pub(crate) const MAX_TEXT: usize = 4000;

/// The advice that a rule can give. None of it changes what memory holds.
pub(crate) const WORDS: [(&str, c_int); 6] = [
    ("random", libc::MADV_RANDOM),
    ("normal", libc::MADV_NORMAL),
    ("sequential", libc::MADV_SEQUENTIAL),
    ("willneed", libc::MADV_WILLNEED),
    ("populate", libc::MADV_POPULATE_READ),
    ("hugepage", libc::MADV_HUGEPAGE),
];

bitflags::bitflags! {
    /// What kept some process from following the rules.
    #[derive(Clone, Copy)]
    pub(crate) struct Obstacles: u64 {
        const SANDBOX = 1;
        const NO_PATH = 1 << 1;
        const TOO_MANY_MAPPINGS = 1 << 2;
    }
}

/// It is posted before any process joins, and guards no other data, so relaxed ordering is enough.
#[repr(C, align(64))]
#[derive(Debug)]
pub(crate) struct SharedAdvice {
    /// These three have a bit for each rule.
    pub matched: AtomicU64,
    pub refused: AtomicU64,
    pub too_large: AtomicU64,
    obstacles: AtomicU64,
    /// Bytes that `populate` and `willneed` may still read, in all processes together.
    pub allowance: AtomicU64,
    /// For each rule: 1 more than its index in [`WORDS`], its glob, and a NUL.
    rules: [AtomicU8; MAX_TEXT],
}

impl SharedAdvice {
    /// Each rule is a glob and an index into [`WORDS`].
    pub fn post<'a>(&self, rules: impl Iterator<Item = (&'a str, usize)>, allowance: u64) {
        let bytes = rules
            .flat_map(|(glob, word)| [word as u8 + 1].into_iter().chain(glob.bytes()).chain([0]));
        for (place, byte) in self.rules.iter().zip(bytes) {
            place.store(byte, Relaxed);
        }
        self.allowance.store(allowance, Relaxed);
    }

    pub fn copy_rules(&self, copy: &mut PostedRules) {
        for (place, byte) in copy.0.iter_mut().zip(&self.rules) {
            *place = byte.load(Relaxed);
        }
    }

    pub fn note(&self, obstacles: Obstacles) {
        self.obstacles.fetch_or(obstacles.bits(), Relaxed);
    }

    pub fn obstacles(&self) -> Obstacles {
        Obstacles::from_bits_truncate(self.obstacles.load(Relaxed))
    }
}

/// A process's own copy of the rules, which others cannot change.
pub(crate) struct PostedRules([u8; MAX_TEXT]);

#[derive(Clone, Copy)]
pub(crate) struct PostedRule<'a> {
    pub bit: u64,
    pub glob: &'a CStr,
    /// An `MADV_` number from [`WORDS`].
    pub advice: c_int,
}

impl PostedRules {
    pub fn iter(&self) -> impl Iterator<Item = PostedRule<'_>> {
        let mut texts = self.0.split_inclusive(|byte| *byte == 0);
        (0..MAX_RULES).map_while(move |index| {
            let (word, glob) = texts.next()?.split_first()?;
            let (_, advice) = *WORDS.get(usize::from(*word).checked_sub(1)?)?;
            Some(PostedRule {
                bit: 1 << index,
                glob: CStr::from_bytes_until_nul(glob).ok()?,
                advice,
            })
        })
    }
}
