//! The recorder's threads.

use std::io;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crossbeam_channel::TryRecvError;
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::types::Pid;

/// Starts a thread that takes no signal: inside a program they are all the program's, and a failed
/// write to the log is to be an error, not a `SIGPIPE`. Returns its id.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Pid> {
    let (tell, told) = crossbeam_channel::bounded(1);
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let spawned =
        std::thread::Builder::new().name(name.into()).stack_size(1 << 20).spawn(move || {
            let _ = tell.send(id());
            work();
        });
    mask.thread_set_mask()?;
    spawned?;
    told.recv().map_err(io::Error::other)
}

/// Has a thread that takes no signal do `work` and call `done`, and calls `meanwhile` until then.
/// Where no thread can be had, this one does the work.
pub(crate) fn run_beside<T: Send>(
    name: &str,
    work: impl FnOnce() -> T + Send,
    done: impl FnOnce() + Send,
    mut meanwhile: impl FnMut(),
) -> T {
    let (work, (tell, told)) = (Mutex::new(Some(work)), crossbeam_channel::bounded(1));
    let work_once = || work.lock().ok().and_then(|mut work| work.take()).map(|work| work());
    std::thread::scope(|scope| {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let spawned = std::thread::Builder::new().name(name.into()).spawn_scoped(scope, || {
            let outcome = work_once();
            drop(tell);
            done();
            outcome
        });
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        let outcome = match spawned {
            Ok(thread) => {
                while told.try_recv() == Err::<(), _>(TryRecvError::Empty) {
                    meanwhile();
                }
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
            Err(_) => work_once(),
        };
        outcome.expect("the work is done once")
    })
}

pub(crate) fn id() -> Pid {
    nix::unistd::gettid().as_raw() as Pid
}

/// Has libc's `fork` call these. They must not panic.
pub(crate) fn around_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: they are safe functions, and libc forgets them if their library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Marks `word` as held for the duration of `work`. The kernel clears it if the process is killed
/// meanwhile, since it is registered as a robust futex. The thread must use no robust mutex.
pub(crate) fn hold_while(word: &AtomicU32, work: impl FnOnce()) {
    // `struct robust_list_head` and one entry. The list is circular, and the word lies at a fixed
    // distance from its entry, so the list can stay out of memory that the program can write.
    let list = Box::leak(Box::new([0usize; 4]));
    let (head, entry) = (ptr::from_ref(&list[0]).addr(), ptr::from_ref(&list[3]).addr());
    *list = [entry, word.as_ptr().addr().wrapping_sub(entry), 0, head];
    // SAFETY: the list is leaked, so it is valid when the thread ends. The kernel changes the word
    // only if it then holds this thread's id, and copes with it being unmapped.
    unsafe { libc::syscall(libc::SYS_set_robust_list, list.as_ptr(), 3 * size_of::<usize>()) };
    word.store(id(), Ordering::Relaxed);
    work();
    word.store(0, Ordering::Relaxed);
    // SAFETY: an empty list, for a word that may soon be unmapped and its address reused.
    unsafe { list.as_mut_ptr().write_volatile(head) };
}
