//! Which rules name a mapped file. Safe in a hook.

use core::mem::MaybeUninit;

use crate::preload::mapping::{OpenFile, PATH_BYTES};
use crate::protocol::advice::{PostedRule, PostedRules};
use crate::protocol::glob;
use crate::sys::files;
use crate::types::{as_plain, spell};

/// A bit for each rule, or `None` if the file's path is not known. Not inlined, to keep its buffer off
/// the stack of every other call.
#[inline(never)]
pub(super) fn rules_naming(file: OpenFile, rules: &PostedRules) -> Option<u64> {
    let mut buffer = [MaybeUninit::uninit(); PATH_BYTES];
    let (mut path, spare): (&[u8], _) =
        file.path(&mut buffer).map(|(path, spare)| (&*path, spare))?;
    if file.status.st_nlink == 0 {
        path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    }
    // A signal stack has no room for a second buffer, so the rest of this one has to do.
    let path = as_plain(path).or_else(|| spelled(path, spare))?;
    let names_it = |rule: &PostedRule| {
        rule.glob.to_str().is_ok_and(|text| glob::names(text, path) || leads_to(rule, file))
    };
    Some(rules.iter().filter(names_it).fold(0, |bits, rule| bits | rule.bit))
}

/// The path as the log spells it, if that fits.
fn spelled<'a>(path: &[u8], room: &'a mut [MaybeUninit<u8>]) -> Option<&'a str> {
    let mut length = 0;
    spell(path, &mut |piece| {
        for byte in piece.bytes() {
            if let Some(place) = room.get_mut(length) {
                place.write(byte);
            }
            length += 1;
        }
    });
    let room = room.get(..length)?;
    // SAFETY: that many bytes have just been written.
    str::from_utf8(unsafe { core::slice::from_raw_parts(room.as_ptr().cast(), length) }).ok()
}

/// The kernel gives a path without its symbolic links, while a rule may spell it with them.
fn leads_to(rule: &PostedRule, file: OpenFile) -> bool {
    rule.glob.to_bytes().starts_with(b"/")
        && files::stat(rule.glob).is_ok_and(|named| {
            (named.st_dev, named.st_ino) == (file.status.st_dev, file.status.st_ino)
        })
}
