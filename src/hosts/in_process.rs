//! The engine on threads inside the recorded program.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use nix::sys::signal::SigSet;

use crate::engine::Engine;
use crate::engine::start::{self, Setup, Subject};
use crate::engine::{Config, Error};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::protocol::shared::Shared;
use crate::sys::descriptors::spawn_with_own_table;
use crate::sys::sandbox::Survivable;
use crate::sys::thread;
use crate::types::Note;
use crate::types::failed_to;

pub(crate) const FALLBACK_WARNING: &str = "no recorder process could be started or may look in, so only this process is recorded, on threads inside it";

/// The process that has the recorder's threads, or 0. A forked child has the value but not the threads.
static HOST: AtomicU32 = AtomicU32::new(0);
static MUST_END: AtomicBool = AtomicBool::new(false);

/// Records this process until it exits. Returns the memory for the hooks, and a warning or nothing.
pub(crate) fn start_for_shim(
    config: Config,
    fallback: Option<&'static str>,
) -> Result<(std::sync::Arc<Shared>, String), Error> {
    let heir = start_heir().map_err(failed_to("start the recorder's threads"))?;
    let (tell, told) = crossbeam_channel::bounded(1);
    spawn_with_own_table("faultmap", move |table| {
        match table
            .map_err(failed_to("give the recorder descriptors of its own"))
            .and_then(|()| begin(&config))
        {
            Ok((mut engine, shared, warning)) => {
                fallback.into_iter().for_each(|text| engine.notes.add(Note::warning(text)));
                let warnings: Vec<&str> = fallback.into_iter().chain(warning.as_deref()).collect();
                HOST.store(std::process::id(), Relaxed);
                let _ = tell.send(Ok((shared, warnings.join("; "))));
                follow(engine, &heir);
            }
            Err(error) => drop(tell.send(Err(error))),
        }
    })
    .map_err(failed_to("start the recorder's threads"))?;
    told.recv().map_err(|_| Error::Stopped)?
}

/// A program can end by ending each of its threads, and then ours must not keep it alive. The last
/// thread runs the exit handlers and flushes the streams, so it needs the program's descriptors.
/// This one has them, and exits for the program when told to.
fn start_heir() -> std::io::Result<Sender<()>> {
    let (tell, told) = crossbeam_channel::bounded(1);
    let mask = SigSet::thread_get_mask()?;
    thread::spawn("faultmap-heir", move || {
        if told.recv().is_ok() {
            let _ = mask.thread_set_mask();
            std::process::exit(0);
        }
    })?;
    Ok(tell)
}

/// Ends a recording inside this process, if there is one, and waits until its threads have gone.
pub(crate) fn end_for_sandbox(wake_engine: impl FnOnce()) {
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

fn begin(config: &Config) -> Result<(Engine, std::sync::Arc<Shared>, Option<String>), Error> {
    let (procfs, pid) = (start::procfs()?, std::process::id());
    let subject =
        Subject { procfs, survivable: Survivable::find(), pid, reach: Reach::ThreadsOnly };
    let mut setup = Setup::for_shim(config, subject)?;
    let shared = setup.door.insert(start::door(procfs)?).shared.clone();
    let (engine, warning) = setup.start()?;
    Ok((engine, shared, warning))
}

fn follow(mut engine: Engine, heir: &Sender<()>) {
    let is_deserted = |engine: &Engine| {
        let census = &engine.intake.census;
        census.procfs.stat(census.first).is_some_and(|stat| {
            // Ours, the heir, and the main thread that has ended.
            stat.has_lost_main_thread && stat.threads <= engine.thread_count as u64 + 2
        })
    };
    while !engine.intake.census.first_is_leaving {
        if MUST_END.load(Relaxed) {
            engine.notes.add(Note::warning(
                "the program is about to sandbox itself, which threads inside it may not survive",
            ));
            return drop(engine.finish("sandbox"));
        }
        if is_deserted(&engine) {
            let _ = heir.try_send(());
        }
        engine.step(&[]);
    }
    let _ = engine.finish("exit");
}
