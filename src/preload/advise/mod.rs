//! The hooks' part in `--advise`. All of it is safe in a hook, and does nothing by default.
//!
//! No call of the program's is suppressed, so it sees its own results. Where its advice would replace
//! ours, ours is given again straight after.

mod load;
mod path;
mod ranges;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, c_void};

use super::hooks::report_madvise;
use super::mapping::NewMapping;
use super::once::SetOnce;
use super::sandboxed::is_sandboxed;
use super::session::Session;
use crate::protocol::advice::{Obstacles, PostedRule, PostedRules, SharedAdvice};
use crate::protocol::shared::HookFlags;
use crate::sys::memory::{Map, page_size};
use crate::sys::raw::syscall;

/// Set if there are rules. Its memory is mapped only then, so that other programs do not pay for it.
static STATE: SetOnce<&AdviceState> = SetOnce::new();

struct AdviceState {
    rules: PostedRules,
    ranges: ranges::AdvisedRanges,
}

/// Pieces of advice of one group replace each other.
#[derive(Clone, Copy, PartialEq)]
enum AdviceGroup {
    PageSize,
    Load,
    Pattern,
}

fn group_of(advice: c_int) -> Option<AdviceGroup> {
    match advice {
        libc::MADV_HUGEPAGE | libc::MADV_NOHUGEPAGE => Some(AdviceGroup::PageSize),
        libc::MADV_WILLNEED | libc::MADV_POPULATE_READ => Some(AdviceGroup::Load),
        libc::MADV_NORMAL | libc::MADV_RANDOM | libc::MADV_SEQUENTIAL => Some(AdviceGroup::Pattern),
        _ => None,
    }
}

/// At the start of a program.
pub(super) fn enrol(session: &Session) {
    if session.has(HookFlags::ADVISE)
        && let Ok(memory) = Map::private(size_of::<AdviceState>())
    {
        // SAFETY: the memory is ours for good and aligned, and zeros are a state with no rule or range.
        let state = unsafe { &mut *memory.leak().cast::<AdviceState>() };
        session.header().advice.copy_rules(&mut state.rules);
        STATE.set(state);
    }
}

pub(super) fn is_on() -> bool {
    STATE.get().is_some()
}

/// A process that may give advice now.
struct Adviser {
    rules: &'static PostedRules,
    session: &'static Session,
}

impl Adviser {
    /// For when there is work to do, so that a sandbox is noted as the reason for not doing it.
    fn get() -> Option<Self> {
        if is_sandboxed() {
            note(Obstacles::SANDBOX);
            return None;
        }
        Some(Self { rules: &STATE.get()?.rules, session: Session::current()? })
    }

    fn shared(&self) -> &SharedAdvice {
        &self.session.header().advice
    }

    /// The last rule of this group, among those that have their bit in `bits`.
    fn choose(&self, bits: u64, group: AdviceGroup) -> Option<PostedRule<'static>> {
        let fits = |rule: &PostedRule| bits & rule.bit != 0 && group_of(rule.advice) == Some(group);
        self.rules.iter().filter(fits).last()
    }

    fn give(&self, range: &Range<u64>, rule: PostedRule) -> bool {
        self.report(range, rule, madvise(range, rule))
    }

    /// Tells the recorder what became of a piece of advice, and returns `is_taken`.
    fn report(&self, range: &Range<u64>, rule: PostedRule, is_taken: bool) -> bool {
        if is_taken {
            let start = core::ptr::without_provenance(range.start as usize);
            report_madvise(start, (range.end - range.start) as usize, rule.advice);
        } else {
            self.shared().refused.fetch_or(rule.bit, Relaxed);
        }
        is_taken
    }
}

fn madvise(range: &Range<u64>, rule: PostedRule) -> bool {
    let arguments = [range.start, range.end - range.start, rule.advice as u64].map(|a| a as usize);
    // SAFETY: no advice that a rule can name changes what memory holds.
    unsafe { syscall(libc::SYS_madvise, arguments) }.is_ok()
}

fn note(obstacle: Obstacles) {
    if let Some(session) = Session::current() {
        session.header().advice.note(obstacle);
    }
}

fn remember(range: Range<u64>, rules: u64) {
    if STATE.get().is_some_and(|state| !state.ranges.remember(range, rules)) {
        note(Obstacles::TOO_MANY_MAPPINGS);
    }
}

/// The pages that a call means. None, if the kernel will refuse its arguments.
fn pages(start: *const c_void, length: usize) -> Range<u64> {
    let start = start.addr() as u64;
    let end =
        start.checked_add(length as u64).and_then(|end| end.checked_next_multiple_of(page_size()));
    match end {
        Some(end) if start.is_multiple_of(page_size()) => start..end,
        _ => start..start,
    }
}

/// Advises a new mapping. Returns whether that filled its page tables.
#[inline(never)]
pub(super) fn mapped(mapping: &NewMapping) -> bool {
    unmapping(mapping.start, mapping.length as usize);
    let Some(adviser) = mapping.is_file.then(Adviser::get).flatten() else { return false };
    let Some(file) = mapping.regular_file() else { return false };
    let Some(rules) = path::rules_naming(file, adviser.rules) else {
        note(Obstacles::NO_PATH);
        return false;
    };
    adviser.shared().matched.fetch_or(rules, Relaxed);
    let range = pages(mapping.start, mapping.length as usize);
    let give = |group| adviser.choose(rules, group).is_some_and(|rule| adviser.give(&range, rule));
    // Loading comes after the size of its pages is settled, and before readahead is turned off.
    let is_sized = give(AdviceGroup::PageSize);
    let rule = adviser.choose(rules, AdviceGroup::Load);
    let is_populated = rule.is_some_and(|rule| load::load(&adviser, &range, rule, mapping, file));
    if give(AdviceGroup::Pattern) || is_sized {
        remember(range, rules);
    }
    is_populated
}

/// Comes before the call, since another thread can reuse the addresses at once.
pub(super) fn unmapping(start: *const c_void, length: usize) {
    if STATE.get().is_some_and(|state| !state.ranges.forget(pages(start, length))) {
        note(Obstacles::TOO_MANY_MAPPINGS);
    }
}

/// Before `mremap`. Returns the mapping's rules, for [`moved`].
pub(super) fn moving(old: *const c_void, length: usize, flags: c_int) -> Option<u64> {
    let rules = STATE.get()?.ranges.within(pages(old, 1)).next().map_or(0, |(_, rules)| rules);
    if flags & libc::MREMAP_DONTUNMAP == 0 {
        unmapping(old, length);
    }
    Some(rules)
}

/// After `mremap`, with where the mapping now is. The kernel has moved the advice itself.
pub(super) fn moved(start: *const c_void, length: usize, rules: u64) {
    unmapping(start, length);
    if rules != 0 {
        remember(pages(start, length), rules);
    }
}

/// Gives our advice again after the program's own `madvise`, even a failed one: that may have covered
/// a part of its range.
pub(super) fn repeat(start: *const c_void, length: usize, theirs: c_int) {
    let Some(state) = STATE.get() else { return };
    let Some(group) = group_of(theirs).filter(|group| *group != AdviceGroup::Load) else { return };
    for (range, rules) in state.ranges.within(pages(start, length)) {
        let Some(adviser) = Adviser::get() else { return };
        if let Some(rule) = adviser.choose(rules, group).filter(|rule| rule.advice != theirs) {
            adviser.give(&range, rule);
        }
    }
}
