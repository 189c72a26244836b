//! perf software events, and the rings that they write to.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use perf_event_open_sys::bindings as abi;
use perf_event_open_sys::ioctls;

use super::checked;
use super::memory::{Map, page_size};
use crate::types::Pid;

/// The kernel's -1.
pub(crate) const EVERY_THREAD: Pid = Pid::MAX;

/// An attribute for a software event that stamps its records with `CLOCK_MONOTONIC`.
pub(crate) fn software(config: u32) -> abi::perf_event_attr {
    let mut attr = abi::perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        size: size_of::<abi::perf_event_attr>() as u32,
        config: config.into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attr.set_use_clockid(1);
    attr.set_disabled(1);
    attr.set_exclude_hv(1);
    attr
}

/// How many CPUs there are, with those that are offline.
pub(crate) fn cpu_count() -> u32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as u32
}

#[derive(Debug)]
pub(crate) struct PerfEvent(OwnedFd);

impl PerfEvent {
    /// Opens an event on one thread, for when it runs on one CPU. Thread 0 is the caller, and
    /// [`EVERY_THREAD`] all that run there.
    pub fn open(mut attr: abi::perf_event_attr, tid: Pid, cpu: u32) -> nix::Result<Self> {
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attribute is valid for its stated size, and holds no pointer.
        let fd = unsafe {
            perf_event_open_sys::perf_event_open(&mut attr, tid as _, cpu as _, -1, flags)
        };
        checked(fd.into())?;
        // SAFETY: the descriptor is new, so nobody else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn write_to(&self, ring: &Ring) -> nix::Result<()> {
        // SAFETY: both descriptors are open events.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), ring.owner.0.as_raw_fd()) }.into())
            .map(drop)
    }

    /// Also reaches the copies that children have inherited.
    pub fn set_enabled(&self, enabled: bool) {
        let fd = self.0.as_raw_fd();
        // SAFETY: the descriptor is an open event, and these take no pointer.
        unsafe { if enabled { ioctls::ENABLE(fd, 0) } else { ioctls::DISABLE(fd, 0) } };
    }

    /// The count, and with `PERF_FORMAT_LOST` the records that a full ring dropped.
    pub fn read(&self) -> (u64, u64) {
        let mut words = [[0u8; 8]; 2];
        let _ = nix::unistd::read(&self.0, words.as_flattened_mut());
        (u64::from_ne_bytes(words[0]), u64::from_ne_bytes(words[1]))
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// One CPU's ring. An idle event of our own thread holds it, so it outlives any recorded thread.
#[derive(Debug)]
pub(crate) struct Ring {
    owner: PerfEvent,
    map: Map,
    size: usize,
}

impl Ring {
    /// `size` is a power of two, and at least a page. It is readable once a quarter full.
    pub fn new(cpu: u32, size: usize) -> nix::Result<Self> {
        let mut attr = software(abi::PERF_COUNT_SW_DUMMY);
        attr.set_exclude_kernel(1);
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = size as u32 / 4;
        let owner = PerfEvent::open(attr, 0, cpu)?;
        // The kernel says `EPERM` when the user's allowance is spent, which is no denial of perf.
        let map = Map::shared(owner.as_fd(), page_size() as usize + size)
            .map_err(|_| nix::Error::ENOMEM)?;
        Ok(Self { owner, map, size })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned word in the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.map.as_ptr().add(offset).cast()) }
    }

    /// Hands each record, with its header, to `take`. Returns the least free space that the ring
    /// can have had since the last call: a longer record may have been dropped.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) -> usize {
        let head_word = self.control(std::mem::offset_of!(abi::perf_event_mmap_page, data_head));
        let tail_word = self.control(std::mem::offset_of!(abi::perf_event_mmap_page, data_tail));
        // Acquire: the kernel has written the records before it moves the head. Only we move the tail.
        let (head, old_tail) =
            (head_word.load(Ordering::Acquire), tail_word.load(Ordering::Relaxed));
        let data = self.map.as_ptr().wrapping_add(self.map.len() - self.size);
        // SAFETY: callers stay between tail and head, which the kernel leaves alone, and inside the ring.
        let bytes =
            |at: usize, length: usize| unsafe { std::slice::from_raw_parts(data.add(at), length) };
        let mut tail = old_tail;
        while tail < head {
            // Records are multiples of 8 bytes, so a header never wraps.
            let at = tail as usize & (self.size - 1);
            let header = bytes(at, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < 8 || length as u64 > head - tail {
                break;
            }
            match (at + length).checked_sub(self.size) {
                Some(wrapped @ 1..) => {
                    take(&[bytes(at, length - wrapped), bytes(0, wrapped)].concat())
                }
                _ => take(bytes(at, length)),
            }
            tail += length as u64;
        }
        // SeqCst: our reads end before the kernel may overwrite, and the head is read after that.
        tail_word.store(head, Ordering::SeqCst);
        self.size.saturating_sub((head_word.load(Ordering::SeqCst) - old_tail) as usize)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
