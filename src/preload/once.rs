//! A value that is set once. Unlike `OnceLock` it never waits, so a signal handler can use it.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

pub(super) struct SetOnce<T> {
    state: AtomicU8,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: one thread writes the value, and others read it only after they have acquired `FULL`.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> SetOnce<T> {
    pub const fn new() -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    /// Returns `None`, and drops the value, if another call came first.
    pub fn set(&self, value: T) -> Option<&T> {
        self.state.compare_exchange(EMPTY, FILLING, Relaxed, Relaxed).ok()?;
        // SAFETY: only this call has left `EMPTY`, and nobody reads before `FULL`.
        unsafe { self.value.get().cast::<T>().write(value) };
        self.state.store(FULL, Release);
        self.get()
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: once it is full, the value is whole and never changes.
        (self.state.load(Acquire) == FULL).then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }
}
