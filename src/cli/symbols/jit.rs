//! `/tmp/perf-PID.map`, in which a JIT names its code: lines of `START SIZE NAME`, in hexadecimal.
//!
//! A map left by an earlier process of the same user and pid cannot be told from the right one.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::log::format::escape;

#[derive(Default)]
pub(super) struct JitMap {
    /// By start.
    functions: Vec<(Range<u64>, String)>,
    longest: u64,
}

impl JitMap {
    /// Skips lines that make no sense, such as a last one that was cut short.
    pub fn read(input: impl BufRead) -> io::Result<Self> {
        let mut map = Self::default();
        for line in input.split(b'\n') {
            map.functions.extend(parse(&escape(&line?)));
        }
        map.functions.sort_by_key(|(range, _)| range.start);
        map.longest = map.functions.iter().map(|(at, _)| at.end - at.start).max().unwrap_or(0);
        Ok(map)
    }

    /// The file has no times. So an address that held two functions in turn has no name.
    pub fn name(&self, address: u64) -> Option<&str> {
        let after = self.functions.partition_point(|(range, _)| range.start <= address);
        let mut names = (self.functions[..after].iter().rev())
            .take_while(|(range, _)| address - range.start < self.longest)
            .filter(|(range, _)| range.contains(&address))
            .map(|(_, name)| name.as_str());
        names.next().filter(|first| names.all(|name| name == *first))
    }
}

fn parse(line: &str) -> Option<(Range<u64>, String)> {
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (size, name) = rest.split_once(' ')?;
    let start = number(start)?;
    Some((start..start.checked_add(number(size)?)?, name.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_was_used_twice_has_no_name() {
        let text =
            "0x100 0x40 int A.f(int, long)\n120 8 g\n200 8 h\n200 8 h\nffffffffffffffff 2 x\n3";
        let map = JitMap::read(text.as_bytes()).unwrap();
        let names = [0xff, 0x124, 0x130, 0x140, 0x207].map(|address| map.name(address));
        assert_eq!(names, [None, None, Some("int A.f(int, long)"), None, Some("h")]);
    }
}
