//! The engine on threads inside the recorded program.
//!
//! The log is not completed before an `exec`, since that can fail and the program then goes on.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use nix::sys::signal::SigSet;

use super::inside_program::spawn_engine;
use super::starter::Starter;
use crate::engine::{
    Engine, Error, HostOptions, OpenedRecording, Placement, Platform, StartedRecording,
};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::protocol::shared::SharedMemory;
use crate::protocol::start::{EngineFunctions, MAX_ANSWER};
use crate::sys::thread;
use crate::types::{ShortText, failed_to};

const FALLBACK_WARNING: &str = "no recorder process could be started or may look in, so only this process is recorded, on threads inside it";

/// The process that has the recorder's threads, or 0. A forked child has the value but not the threads.
static HOST: AtomicU32 = AtomicU32::new(0);
static MUST_END: AtomicBool = AtomicBool::new(false);

pub(crate) const FUNCTIONS: EngineFunctions = EngineFunctions { start, end_for_sandbox };

extern "C" fn start(
    is_fallback: bool,
    join: extern "C" fn(SharedMemory),
    warning: &mut ShortText<MAX_ANSWER>,
) {
    let outcome = std::panic::catch_unwind(|| record(is_fallback.then_some(FALLBACK_WARNING)));
    match outcome.unwrap_or(Err(Error::Stopped)) {
        Ok(None) => {}
        Ok(Some((memory, text))) => {
            warning.push(text.as_bytes());
            join(memory);
        }
        Err(error) => {
            warning.push(format!("{error}; not recording").as_bytes());
        }
    }
}

/// Records this process until it exits. Returns the memory for the hooks, and a warning or nothing.
/// `None` if this program is not the one to be recorded.
fn record(fallback: Option<&'static str>) -> Result<Option<(SharedMemory, String)>, Error> {
    let platform = Platform::check(Placement::InsideProgram)?;
    let starter = Starter::of(platform.procfs(), std::process::id());
    let Some((config, mut warnings)) = starter.settings()? else { return Ok(None) };
    warnings.splice(..0, fallback.map(String::from));
    let exit_thread = start_exit_thread().map_err(failed_to("start the recorder's threads"))?;
    let start = move || {
        let hooks = platform.hook_server()?;
        let shared = hooks.shared.map_small().map_err(failed_to("map memory for the hooks"))?;
        let host = HostOptions {
            hooks: Some(hooks),
            is_started_by_library: true,
            warnings,
            ..HostOptions::new(std::process::id(), Reach::ThreadsOnly)
        };
        let mut started = OpenedRecording::open(platform, &config, host)?.start()?;
        let warning = started.warning.take().unwrap_or_default();
        HOST.store(std::process::id(), Relaxed);
        Ok((started, Some((shared, warning))))
    };
    spawn_engine(start, move |StartedRecording { engine, thread_count, .. }| {
        // The program prints a failure, as it exits.
        let _ = engine.run(|engine| follow(engine, platform.procfs(), thread_count, &exit_thread));
    })
}

/// A program can end by ending each of its threads, and then ours must not keep it alive. The last
/// thread runs the exit handlers and flushes the streams, so it needs the program's descriptors.
/// This one has them, and exits for the program when told to.
fn start_exit_thread() -> std::io::Result<Sender<()>> {
    let (tell, told) = crossbeam_channel::bounded(1);
    let mask = SigSet::thread_get_mask()?;
    thread::spawn("faultmap-exit", move || {
        if told.recv().is_ok() {
            let _ = mask.thread_set_mask();
            std::process::exit(0);
        }
    })?;
    Ok(tell)
}

/// Ends a recording inside this process, if there is one, and waits until its threads have gone.
extern "C" fn end_for_sandbox(wake_engine: extern "C" fn()) {
    let pid = HOST.load(Relaxed);
    if pid == 0 || pid != std::process::id() {
        return;
    }
    MUST_END.store(true, Relaxed);
    wake_engine();
    let Ok(procfs) = Procfs::new() else { return };
    let is_ours = |(tid, folder)| {
        let name = procfs.read(pid, &format!("task/{folder}/comm"));
        tid != pid && name.is_ok_and(|name| name.starts_with(b"faultmap"))
    };
    let deadline = Instant::now() + Duration::from_secs(2);
    while procfs.threads(pid).into_iter().any(is_ours) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn follow(
    engine: &mut Engine,
    procfs: Procfs,
    own_threads: usize,
    exit_thread: &Sender<()>,
) -> &'static str {
    while !engine.first_is_exiting() {
        if MUST_END.load(Relaxed) {
            engine.warn(
                "the program is about to sandbox itself, which threads inside it may not survive",
            );
            return "sandbox";
        }
        let are_only_ours_left = procfs.stat(std::process::id()).is_some_and(|stat| {
            // The count includes the exit thread, and the main thread that has ended.
            stat.has_lost_main_thread && stat.threads <= own_threads as u64 + 2
        });
        if are_only_ours_left {
            let _ = exit_thread.try_send(());
        }
        engine.step(&[]);
    }
    "exit"
}
