//! Finding the other files of a rotated log, from any one of them.

use std::path::{Path, PathBuf};

use crate::analysis::{LogNote, LogNotes};
use crate::log::{Kind, Reader};
use crate::output::log_names;

/// The files of two logs that are to be compared. Two files of one recording stand for themselves alone.
pub fn sides(paths: [&Path; 2]) -> [Vec<PathBuf>; 2] {
    let whole = paths.map(with_its_parts);
    let other = paths[1].canonicalize().ok();
    if whole[0][1..].iter().any(|part| part.canonicalize().ok() == other) {
        return paths.map(|path| vec![path.into()]);
    }
    whole
}

/// `path`, and then the files beside it that come before and after it in the same recording.
fn with_its_parts(path: &Path) -> Vec<PathBuf> {
    let mut found = vec![path.into()];
    let (Some(own), Some((files, place))) = (opening(path), log_names::series(path)) else {
        return found;
    };
    let is_part = |path: &PathBuf, part: Option<u64>| {
        opening(path).is_some_and(|other| {
            (Some(other.part), &other.recording, &other.command)
                == (part, &own.recording, &own.command)
        })
    };
    let earlier = files[..place].iter().rev().zip(1..);
    let earlier = earlier.take_while(|(path, back)| is_part(path, own.part.checked_sub(*back)));
    let later = files[place + 1..].iter().zip(1..);
    let later = later.take_while(|(path, on)| is_part(path, own.part.checked_add(*on)));
    found.extend(earlier.chain(later).map(|(path, _)| path.clone()));
    found
}

/// The notes before a file's first rows. A pipe is left alone, since it can be read only once.
fn opening(path: &Path) -> Option<LogNotes> {
    let rows = path.is_file().then(|| Reader::open(path).ok())??.map_while(Result::ok);
    let mut notes = LogNotes::default();
    for row in rows.take_while(|row| row.kind == Kind::Note) {
        if let Some(note) = LogNote::parse(&row) {
            notes.add(note);
        }
    }
    Some(notes)
}
