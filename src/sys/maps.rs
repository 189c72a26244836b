//! Reading a `maps` file of `/proc`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use crate::types::{Backing, FileId, Mapping};

pub(crate) struct MapsLine {
    pub mapping: Mapping,
    pub is_shared: bool,
    #[cfg_attr(not(feature = "trap"), allow(dead_code, reason = "only a trap asks for it"))]
    pub has_inode: bool,
}

pub(crate) fn read(path: &str) -> io::Result<Vec<MapsLine>> {
    let lines = BufReader::new(File::open(path)?).split(b'\n');
    lines.filter_map(|line| line.map(|line| parse(&line)).transpose()).collect()
}

pub(crate) fn parse(line: &[u8]) -> Option<MapsLine> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    let permissions = next()?;
    let protection = permissions
        .bytes()
        .zip([1, 2, 4])
        .filter(|(letter, _)| *letter != b'-')
        .map(|(_, bit)| bit)
        .sum();
    let offset = hex(next()?)?;
    let (major, minor) = next()?.split_once(':')?;
    let device = nix::sys::stat::makedev(hex(major)?, hex(minor)?);
    let id = FileId { device, inode: next()?.parse().ok()?, generation: 0 };
    let backing =
        Backing::named(&restore_newlines(fields.next().unwrap_or_default().trim_ascii_start()), id);
    let mapping = Mapping { addresses: hex(start)?..hex(end)?, offset, protection, backing };
    Some(MapsLine { mapping, is_shared: permissions.ends_with('s'), has_inode: id.inode != 0 })
}

/// The kernel writes a newline in a path as `\012`, and escapes nothing else.
fn restore_newlines(mut name: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(name.len());
    while let [first, rest @ ..] = name {
        let (byte, rest) = name.strip_prefix(br"\012").map_or((*first, rest), |rest| (b'\n', rest));
        path.push(byte);
        name = rest;
    }
    path
}
