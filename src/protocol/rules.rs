//! The rules of `--advise`: their text, and which of them name a file.

use std::fmt;
use std::str::FromStr;

use libc::c_int;

use crate::labels::Paths;

/// Each has a bit in a word.
const MAX_RULES: usize = 64;
pub(crate) const MAX_TEXT: usize = 4000;

const WORDS: [(&str, c_int); 6] = [
    ("random", libc::MADV_RANDOM),
    ("normal", libc::MADV_NORMAL),
    ("sequential", libc::MADV_SEQUENTIAL),
    ("willneed", libc::MADV_WILLNEED),
    ("populate", libc::MADV_POPULATE_READ),
    ("hugepage", libc::MADV_HUGEPAGE),
];

/// One or more of `GLOB=ADVICE`, joined by commas.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Each rule's text, and its `MADV_` number.
    pub(crate) each: Vec<(String, c_int)>,
    paths: Paths,
}

impl Rules {
    /// A bit for each rule that names this path, which is spelled as in the log. Safe in a hook.
    pub(crate) fn naming(&self, path: &str) -> u64 {
        let mut bits = 0;
        self.paths.each_group(path, |rule| bits |= 1 << rule);
        bits
    }

    /// The rules that have their bit in `bits`, with those bits. Safe in a hook.
    pub(crate) fn among(&self, bits: u64) -> impl Iterator<Item = (u64, &str, c_int)> {
        let all = self.each.iter().enumerate().map(|(at, rule)| (1 << at, &*rule.0, rule.1));
        all.filter(move |(bit, ..)| bits & bit != 0)
    }

    /// All the rules of several lists, in order.
    pub fn join(lists: &[Self]) -> Result<Option<Self>, String> {
        let texts: Vec<_> = lists.iter().map(Self::to_string).collect();
        (!texts.is_empty()).then(|| texts.join(",").parse()).transpose()
    }
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        const FORM: &str = "write GLOB=ADVICE, where ADVICE is random, normal, sequential, willneed, populate or hugepage";
        let too_many =
            || format!("the limit is {MAX_RULES} rules in {MAX_TEXT} bytes; use wider globs");
        if text.len() > MAX_TEXT {
            return Err(too_many());
        }
        let mut rules = Self { each: Vec::new(), paths: Paths::default() };
        loop {
            // A comma before the first `=` belongs to the glob.
            let equals = text.find('=').ok_or(FORM)?;
            let (rule, rest) =
                text.split_at(text[equals..].find(',').map_or(text.len(), |at| equals + at));
            let (glob, word) =
                rule.rsplit_once('=').filter(|(glob, _)| !glob.is_empty()).ok_or(FORM)?;
            let known = WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
            let (word, advice) = known.ok_or_else(|| format!("{word:?} is no advice; {FORM}"))?;
            if rules.each.len() == MAX_RULES {
                return Err(too_many());
            }
            rules.paths.add(glob, rules.each.len()).map_err(|problem| problem.to_string())?;
            rules.each.push((format!("{glob}={word}"), *advice));
            let Some(rest) = rest.strip_prefix(',') else { return Ok(rules) };
            text = rest.trim_start();
        }
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.among(u64::MAX).map(|rule| rule.1).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_may_hold_commas_and_equals_signs() {
        let rules: Rules = "a,b.db=Random, day=1/*.idx=populate,/srv/**/x=normal".parse().unwrap();
        assert_eq!(rules.to_string(), "a,b.db=random,day=1/*.idx=populate,/srv/**/x=normal");
        let paths = ["/d/a,b.db", "/d/day=1/7.idx", "/srv/p/q/x", "/d/b.db", "/d/day=1/e/7.idx"];
        assert_eq!(paths.map(|path| rules.naming(path)), [1, 2, 4, 0, 0]);
    }

    #[test]
    fn mistakes_are_refused_with_their_cause() {
        for (text, cause) in [
            ("random", "GLOB=ADVICE"),
            ("=random", "GLOB=ADVICE"),
            ("a=random,", "GLOB=ADVICE"),
            ("a=dontneed,b=random", "\"dontneed\" is no advice"),
            ("data/=random", "folder"),
            (&["a=random"; 65].join(","), "64 rules"),
            (&"a".repeat(5000), "4000 bytes"),
        ] {
            let error = text.parse::<Rules>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
