//! The first touch of each page of some memory: in order, with its thread, and without perf.
//!
//! ```
//! use faultmap::trap::{SystemCalls, Trap};
//!
//! let memory = memmap2::MmapMut::map_anon(4 << 20)?;
//! let mut arena = Trap::new("arena", memory, SystemCalls::FailWithEfault)?;
//! arena[3 << 20] = 1;
//! std::hint::black_box(arena[0]);
//!
//! let touches: Vec<_> = arena.touches()?.iter().map(|t| (t.offset, t.wrote)).collect();
//! assert_eq!(touches, [(3 << 20, true), (0, false)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod handler;
mod layout;
#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::time::Duration;

use crate::observe::registry::journal::{Journal, MAX_PAGES};
use handler::Handler;

use crate::api::tag::Tag;
use crate::observe::registry::traps::Announcement;
use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::trap::Waiter;
use crate::types::Error;
use crate::types::Nanos;
use crate::types::failed_to;

/// What becomes of a system call, such as `read`, that is the first to touch a trapped page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SystemCalls {
    /// **The call fails with `EFAULT`**, or stops short at that page. This needs no privilege.
    /// Touch a buffer's pages before you pass it to the kernel.
    /// A shared page that was since discarded or swapped out needs another touch.
    FailWithEfault,
    /// The call works, and its touch is reported. This needs `CAP_SYS_PTRACE`, or the sysctl
    /// `vm.unprivileged_userfaultfd=1`. Without either, [`Trap::new`] fails.
    Trapped,
}

/// The first touch of one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Touch {
    /// Of the page's first byte, in bytes from the start of the memory.
    pub offset: usize,
    /// The thread's id, as `gettid` gives it.
    pub thread: u32,
    /// Whether this touch was a write. Later writes to the page are not seen.
    pub wrote: bool,
    /// Since the trap was set.
    pub time: Duration,
}

/// Holds some memory, and notes the first touch of each of its pages. Use it as the slice that it holds.
///
/// Contents are never changed. Once the trap is dropped, or if its thread fails, the memory is
/// ordinary again and no thread is left waiting. In a forked child it is ordinary from the start.
///
/// # Cost
///
/// A trap takes one thread, and 16 bytes for each touched page. Every first touch waits for that
/// thread, so do not time a program under a trap. The memory gets no huge pages.
///
/// # Limits
///
/// Shared pages that exist already are trapped too, but a touch through another mapping is not seen.
/// Nor is one of a page that `mremap` or `munmap` has moved, added or replaced, and
/// [`unseen`](Self::unseen) does not list those.
///
/// # In a log
///
/// A [`Recorder`](crate::Recorder) fills the tag's `touched`, from zero for each trap, and leaves
/// `written` empty. A smaller tag inside the trap takes its own pages. `faultmap run` gets only the
/// tag.
///
/// Pages that cannot be watched count as touched, and make their interval an `upper_bound`. They are
/// those of [`unseen`](Self::unseen) at the start, and all the rest if the trap's thread fails.
/// [`Totals::touched`](crate::Totals::touched) leaves them out.
pub struct Trap<M> {
    // Fields drop in order, so the trap ends before its memory does.
    watch: Watch,
    /// Boxed, since a container may hold its elements inline, and they must not move.
    memory: Box<M>,
}

impl<T, M: Deref<Target = [T]>> Trap<M> {
    /// Traps the whole pages of `memory`, and [tags](crate::tag()) them as `name`. Every
    /// [`Recorder`](crate::Recorder) in this process then counts their first touches.
    ///
    /// `memory` is anything that owns or borrows a slice, such as a map, a `Vec` or a `&mut [u8]`.
    ///
    /// # Errors
    ///
    /// If the memory is neither private and anonymous nor a shared mapping of shared memory, has no
    /// whole page or more than 2<sup>28</sup>, or is trapped already; if the kernel denies userfaultfd,
    /// as under Docker's default filter; or if the process is not dumpable, and so cannot read its own
    /// `pagemap`. `memory` is then dropped, so lend it if you want to go on without the trap.
    pub fn new(name: &str, memory: M, system_calls: SystemCalls) -> Result<Self, Error> {
        let memory = Box::new(memory);
        let slice: &[T] = &memory;
        let start = slice.as_ptr().addr() as u64;
        let bytes = start..start + size_of_val(slice) as u64;
        let note = |journal: &Journal, waiter: &Waiter| {
            journal.add(waiter);
            Ok(())
        };
        Ok(Self { watch: Watch::new(name, bytes, system_calls, note)?, memory })
    }
}

impl<M> Trap<M> {
    /// Every first touch so far, in order. A page is here once, even if it is discarded and touched again.
    ///
    /// # Errors
    ///
    /// If the trap's thread has failed, so that some may be missing; and in a forked child.
    pub fn touches(&self) -> Result<Vec<Touch>, Error> {
        let Watch { handler, journal, start, began, .. } = &self.watch;
        if !handler.is_here() {
            return Err(Error::Stopped);
        }
        let touches = journal.after(0).map(|entry| Touch {
            offset: (entry.page.start - start) as usize,
            thread: entry.thread,
            wrote: entry.wrote,
            time: Duration::from_nanos(entry.time - began),
        });
        let touches = touches.collect();
        journal.failure.get().map_or(Ok(touches), |(_, cause)| {
            Err(failed_to("go on trapping, so later touches were not seen")(*cause))
        })
    }

    /// The bytes whose touches cannot be seen, as offsets: parts of a page at either end, private
    /// pages that were in memory or in swap before the trap, and locked pages.
    pub fn unseen(&self) -> &[Range<usize>] {
        &self.watch.unseen
    }

    /// Ends the trap and its tag, and gives the memory back.
    pub fn into_inner(self) -> M {
        *self.memory
    }
}

impl<M: Deref> Deref for Trap<M> {
    type Target = M::Target;

    fn deref(&self) -> &M::Target {
        &self.memory
    }
}

impl<M: DerefMut> DerefMut for Trap<M> {
    fn deref_mut(&mut self) -> &mut M::Target {
        &mut self.memory
    }
}

/// Leaves the contents out, since printing them would touch them.
impl<M> std::fmt::Debug for Trap<M> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let journal = &self.watch.journal;
        out.debug_struct("Trap")
            .field("addresses", &journal.addresses)
            .field("touches", &journal.count())
            .finish_non_exhaustive()
    }
}

/// A trap apart from its memory. The handler ends first, so recorders get every touch under the tag.
struct Watch {
    handler: Handler,
    _announcement: Announcement,
    _tag: Tag,
    journal: Arc<Journal>,
    start: u64,
    began: Nanos,
    unseen: Vec<Range<usize>>,
}

impl Watch {
    fn new(
        name: &str,
        bytes: Range<u64>,
        calls: SystemCalls,
        note: fn(&Journal, &Waiter) -> nix::Result<()>,
    ) -> Result<Self, Error> {
        let (page, start, began) = (page_size(), bytes.start, clock::now());
        let pages = start.next_multiple_of(page)..bytes.end / page * page;
        if !(1..=MAX_PAGES).contains(&(pages.end.saturating_sub(pages.start) / page)) {
            let why = format!("a trap needs from 1 to {MAX_PAGES} whole pages of {page} bytes");
            return Err(layout::refuse(&bytes, why));
        }
        let is_shared = layout::is_shared(&pages)?;
        let journal =
            Journal::new(pages.clone()).map_err(failed_to("make room for the touches"))?;
        let journal = Arc::new(journal);
        let handler = Handler::start(journal.clone(), is_shared, calls, note)?;
        let mut unseen = layout::expose(&journal, is_shared)?;
        let _tag = crate::api::tag::addresses(name, pages.start as usize..pages.end as usize);
        let _announcement = Announcement::new(journal.clone(), unseen.iter().collect())?;
        unseen.extend([start..pages.start, pages.end..bytes.end]);
        let offset = |address| (address - start) as usize;
        let unseen = unseen.iter().map(|run| offset(run.start)..offset(run.end)).collect();
        Ok(Self { handler, _announcement, _tag, journal, start, began, unseen })
    }
}
