//! Where a log or a trace goes on, once its file has been emptied, changed, deleted or renamed.

use std::io;
use std::path::Path;

use super::file::{Disturbance, LogFile};
use super::home::sibling;

/// How many names are tried beside one that is taken.
const MAX_SIBLINGS: u32 = 9;

pub(crate) enum Recovery {
    /// The same file starts again with its header.
    Restarted,
    /// Another file has taken the place of this one.
    Replaced(Box<LogFile>),
    /// The same file goes on where it was, whatever its name.
    Unchanged,
}

/// After an error, nothing is to be written until a later call succeeds.
pub(crate) fn recover(file: &mut LogFile, disturbance: Disturbance) -> io::Result<Recovery> {
    if disturbance == Disturbance::Emptied {
        file.restart();
        return Ok(Recovery::Restarted);
    }
    let successor = file.home().map(|home| successor(file, home));
    match (successor, disturbance) {
        (Some(Ok(next)), _) => Ok(Recovery::Replaced(Box::new(std::mem::replace(file, next)))),
        // It can still be read: under its new name, or through the descriptor that it was passed as.
        (Some(Err(_)), Disturbance::Renamed) => {
            file.forget_home();
            Ok(Recovery::Unchanged)
        }
        (None, Disturbance::Deleted) => {
            file.forget_name();
            Ok(Recovery::Unchanged)
        }
        (Some(Err(error)), _) => Err(io::Error::other(format!(
            "it was {}, and no other could be made: {error}",
            disturbance.as_str()
        ))),
        (None, _) => Err(io::Error::other(format!("it was {}", disturbance.as_str()))),
    }
}

fn successor(file: &LogFile, home: &Path) -> io::Result<LogFile> {
    let at_home = file.create_successor(home);
    if at_home.is_err() {
        for number in 1..=MAX_SIBLINGS {
            if let Ok(next) = file.create_successor(&sibling(home, &format!("continued{number}"))) {
                return Ok(next);
            }
        }
    }
    at_home
}
