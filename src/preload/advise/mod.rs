//! The shim's part in `--advise`. All but [`enrol`] is safe in a hook, and does nothing by default.
//!
//! No call of the program's is suppressed, so it sees its own results. Where its advice would replace
//! ours, ours is given again straight after.

mod load;
mod path;
mod ranges;

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::rules::Rules;
use libc::{c_int, c_long, c_void};
use nix::sys::stat::FileStat;

use super::advice_hooks::report_madvise;
use super::hooks::keeping_errno;
use super::sandboxed::is_sandboxed;
use super::session::Session;
use crate::protocol::advice::{Board, CROWDED, NAMELESS, SANDBOXED};
use crate::protocol::shared::flag;
use crate::sys::memory::page_size;

/// Set if there are rules. It holds none in a process that began in a sandbox.
static RULES: OnceLock<Option<Rules>> = OnceLock::new();

/// Pieces of advice of one kind replace each other.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    PageSize,
    Load,
    Pattern,
}

fn kind_of(advice: c_int) -> Option<Kind> {
    match advice {
        libc::MADV_HUGEPAGE | libc::MADV_NOHUGEPAGE => Some(Kind::PageSize),
        libc::MADV_WILLNEED | libc::MADV_POPULATE_READ => Some(Kind::Load),
        libc::MADV_NORMAL | libc::MADV_RANDOM | libc::MADV_SEQUENTIAL => Some(Kind::Pattern),
        _ => None,
    }
}

/// At the start of a program. It allocates, which a sandbox may kill for.
pub(super) fn enrol(session: &Session) {
    if session.header().has(flag::ADVISE) {
        let _ = RULES.set((!is_sandboxed()).then(|| session.header().advice.rules()).flatten());
    }
}

pub(super) fn is_on() -> bool {
    RULES.get().is_some()
}

/// A process that may give advice now.
struct Adviser {
    rules: &'static Rules,
    board: &'static Board,
}

impl Adviser {
    /// For when there is work to do, so that a sandbox is noted as the reason for not doing it.
    fn get() -> Option<Self> {
        let (rules, board) = (RULES.get()?, &Session::current()?.header().advice);
        trouble_if(is_sandboxed(), SANDBOXED);
        Some(Self { rules: rules.as_ref().filter(|_| !is_sandboxed())?, board })
    }

    /// The last of these rules that is of this kind: its bit and its advice.
    fn choose(&self, rules: u64, kind: Kind) -> Option<(u64, c_int)> {
        let of_kind = self.rules.among(rules).filter(|rule| kind_of(rule.2) == Some(kind));
        of_kind.last().map(|(bit, _, advice)| (bit, advice))
    }

    fn give(&self, range: &Range<u64>, (bit, advice): (u64, c_int)) -> bool {
        self.settle(range, (bit, advice), call(range, advice))
    }

    /// Tells the recorder what became of a piece of advice, and returns `is_taken`.
    fn settle(&self, range: &Range<u64>, (bit, advice): (u64, c_int), is_taken: bool) -> bool {
        if is_taken {
            let start = std::ptr::without_provenance(range.start as usize);
            report_madvise(start, (range.end - range.start) as usize, advice);
        } else {
            self.board.refused.fetch_or(bit, Relaxed);
        }
        is_taken
    }
}

fn call(range: &Range<u64>, advice: c_int) -> bool {
    let (length, advice) = (range.end - range.start, c_long::from(advice));
    // SAFETY: no advice that a rule can name changes what memory holds.
    unsafe { libc::syscall(libc::SYS_madvise, range.start, length, advice) == 0 }
}

fn trouble_if(is_so: bool, trouble: u64) {
    if let Some(session) = Session::current().filter(|_| is_so) {
        session.header().advice.troubles.fetch_or(trouble, Relaxed);
    }
}

/// The pages that a call means. None, if the kernel will refuse its arguments.
fn pages(start: *const c_void, length: usize) -> Range<u64> {
    let start = start.addr() as u64;
    let end =
        start.checked_add(length as u64).and_then(|end| end.checked_next_multiple_of(page_size()));
    start..end.filter(|_| start.is_multiple_of(page_size())).unwrap_or(start)
}

/// A mapping of a file that `mmap` has made, and that the program has not got yet.
pub(super) struct Source<'a> {
    pub fd: BorrowedFd<'a>,
    /// `None` in a sandbox.
    pub file: Option<&'a FileStat>,
    pub offset: u64,
    pub protection: c_int,
}

/// Advises a new mapping. Returns whether that filled its page tables.
#[inline(never)]
pub(super) fn mapped(start: *const c_void, length: usize, source: Option<Source>) -> bool {
    unmapping(start, length);
    let advise = |source: Source| {
        let adviser = Adviser::get()?;
        let file = source.file.filter(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG)?;
        let rules = path::with(source.fd, file, |path| adviser.rules.naming(path));
        trouble_if(rules.is_none(), NAMELESS);
        let (rules, range) = (rules.filter(|rules| *rules != 0)?, pages(start, length));
        adviser.board.matched.fetch_or(rules, Relaxed);
        let give =
            |kind| adviser.choose(rules, kind).is_some_and(|rule| adviser.give(&range, rule));
        // Loading comes after the size of its pages is settled, and before readahead is turned off.
        let is_sized = give(Kind::PageSize);
        let rule = adviser.choose(rules, Kind::Load);
        let is_populated = rule.is_some_and(|rule| adviser.load(&range, rule, &source, file));
        if give(Kind::Pattern) || is_sized {
            trouble_if(!ranges::remember(range, rules), CROWDED);
        }
        Some(is_populated)
    };
    source.and_then(advise).unwrap_or(false)
}

/// Comes before the call, since another thread can reuse the addresses at once.
pub(super) fn unmapping(start: *const c_void, length: usize) {
    if is_on() {
        trouble_if(!ranges::forget(pages(start, length)), CROWDED);
    }
}

/// Before `mremap`. Returns the mapping's rules, for [`moved`].
pub(super) fn moving(old: *const c_void, length: usize, flags: c_int) -> Option<u64> {
    let rules = is_on().then(|| ranges::within(pages(old, 1)).next().map_or(0, |found| found.1))?;
    if flags & libc::MREMAP_DONTUNMAP == 0 {
        unmapping(old, length);
    }
    Some(rules)
}

/// After `mremap`, with where the mapping now is. The kernel has moved the advice itself.
pub(super) fn moved(start: *const c_void, length: usize, rules: u64) {
    unmapping(start, length);
    trouble_if(rules != 0 && !ranges::remember(pages(start, length), rules), CROWDED);
}

/// After the program's own `madvise`, even a failed one: that may have covered a part of its range.
pub(super) fn insist(start: *const c_void, length: usize, theirs: c_int) {
    let Some(kind) = kind_of(theirs).filter(|kind| is_on() && *kind != Kind::Load) else { return };
    for (range, rules) in ranges::within(pages(start, length)) {
        let Some(adviser) = Adviser::get() else { return };
        if let Some(rule) = adviser.choose(rules, kind).filter(|rule| rule.1 != theirs) {
            keeping_errno(|| adviser.give(&range, rule));
        }
    }
}
