//! What the hosts share that run the engine on a thread of the recorded program.

use crate::engine::Error;
use crate::sys::descriptors::spawn_with_own_table;
use crate::types::failed_to;

/// Runs `start` and then `follow` on a new thread with its own descriptors. Returns, as soon as
/// `start` has, the second half of what that gave. `follow` gets the first.
pub(super) fn spawn_engine<Recording, Answer: Send + 'static>(
    start: impl FnOnce() -> Result<(Recording, Answer), Error> + Send + 'static,
    follow: impl FnOnce(Recording) + Send + 'static,
) -> Result<Answer, Error> {
    let (tell, told) = crossbeam_channel::bounded(1);
    spawn_with_own_table("faultmap", move |table| {
        let table = table.map_err(failed_to("give the recorder descriptors of its own"));
        match table.and_then(|()| start()) {
            Ok((recording, answer)) => {
                let _ = tell.send(Ok(answer));
                follow(recording);
            }
            Err(error) => drop(tell.send(Err(error))),
        }
    })
    .map_err(failed_to("start the recorder's threads"))?;
    told.recv().unwrap_or(Err(Error::Stopped))
}
