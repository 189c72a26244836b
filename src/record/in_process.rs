//! The engine on threads inside the recorded program.

use super::engine::Engine;
use super::error::failed_to;
use super::start::{self, Setup};
use super::{Config, Error};
use crate::observe::perf::Reach;
use crate::preload::shared::Shared;
use crate::sys::descriptors::spawn_with_own_table;
use crate::sys::sandbox::Survivable;
use crate::types::Note;

pub(crate) const FALLBACK_WARNING: &str = "no recorder process could be started or may look in, so only this process is recorded, on threads inside it";

/// The engine's, the writer's, the sampler's and the bell's.
const OUR_THREADS: u64 = 4;

/// Records this process until it exits. Returns the memory for the hooks, and a warning or nothing.
pub(crate) fn start_for_shim(
    config: Config,
    fallback: Option<&'static str>,
) -> Result<(std::sync::Arc<Shared>, String), Error> {
    let (tell, told) = crossbeam_channel::bounded(1);
    spawn_with_own_table("faultmap", move |table| {
        match table
            .map_err(failed_to("give the recorder descriptors of its own"))
            .and_then(|()| begin(&config))
        {
            Ok((mut engine, shared, warning)) => {
                fallback.into_iter().for_each(|text| engine.notes.add(Note::warning(text)));
                let warnings: Vec<&str> = fallback.into_iter().chain(warning.as_deref()).collect();
                let _ = tell.send(Ok((shared, warnings.join("; "))));
                follow(engine);
            }
            Err(error) => drop(tell.send(Err(error))),
        }
    })
    .map_err(failed_to("start the recorder's threads"))?;
    told.recv().map_err(|_| Error::Incomplete("the recorder's thread has failed".into()))?
}

fn begin(config: &Config) -> Result<(Engine, std::sync::Arc<Shared>, Option<String>), Error> {
    let (procfs, pid) = (start::procfs()?, std::process::id());
    let survivable = Survivable::find();
    let (log, door) = (start::create_log(config, pid)?, start::door(procfs)?);
    let shared = door.shared.clone();
    let setup = Setup {
        config,
        procfs,
        survivable,
        pid,
        reach: Reach::ThreadsOnly,
        log,
        door: Some(door),
        first_waits: true,
        command: None,
    };
    let (engine, warning) = setup.start()?;
    Ok((engine, shared, warning))
}

fn follow(mut engine: Engine) {
    // A program can end by ending each of its threads, and then ours must not keep it alive.
    let is_deserted = |engine: &Engine| {
        let census = &engine.intake.census;
        census
            .procfs
            .stat(census.first)
            .is_some_and(|stat| stat.has_lost_main_thread && stat.threads <= OUR_THREADS + 1)
    };
    while !engine.intake.census.first_is_leaving && !is_deserted(&engine) {
        engine.step(&[]);
    }
    let _ = engine.finish("exit");
}
