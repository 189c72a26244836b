//! The rules of `--advise`: their text, and what the user is told of their outcome.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;

use super::paths;
use crate::protocol::advice::{MAX_RULES, MAX_TEXT, Obstacles, SharedAdvice, WORDS};
use crate::protocol::glob::names;
use crate::types::Advice;

/// One or more of `GLOB=ADVICE`, joined by commas.
#[derive(Clone, Debug)]
pub struct Rules(Vec<AdviceRule>);

#[derive(Clone, Debug)]
struct AdviceRule {
    /// As the log and messages show it.
    text: String,
    glob: String,
    /// An index into [`WORDS`].
    word: usize,
}

impl AdviceRule {
    fn pattern(&self) -> Option<Advice> {
        match WORDS[self.word].1 {
            libc::MADV_NORMAL => Some(Advice::empty()),
            libc::MADV_RANDOM => Some(Advice::RANDOM),
            libc::MADV_SEQUENTIAL => Some(Advice::SEQUENTIAL),
            _ => None,
        }
    }

    fn names(&self, path: &str) -> bool {
        names(&self.glob, path) || paths::resolved(&self.glob).is_some_and(|real| real == path)
    }
}

impl Rules {
    /// Whether some rule names this path, which is spelled as in the log.
    pub(crate) fn name(&self, path: &str) -> bool {
        self.0.iter().any(|rule| rule.names(path))
    }

    /// The text of the rule that sets this path's pattern of access, if that is not `pattern`.
    pub(crate) fn contradicted_by(&self, path: &str, pattern: Advice) -> Option<&str> {
        let mut patterns = self.0.iter().filter_map(|rule| Some((rule, rule.pattern()?)));
        let (rule, given) = patterns.rfind(|(rule, _)| rule.names(path))?;
        (given != pattern).then_some(rule.text.as_str())
    }

    /// The text of a rule that names none of these paths.
    pub(crate) fn unmatched_by<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a String> + Copy,
    ) -> Option<&str> {
        let is_unmatched = |rule: &&AdviceRule| !paths.into_iter().any(|path| rule.names(path));
        self.0.iter().find(is_unmatched).map(|rule| rule.text.as_str())
    }

    /// `allowance` is how many bytes they may load.
    pub(crate) fn post(&self, shared: &SharedAdvice, allowance: u64) {
        shared.post(self.0.iter().map(|rule| (rule.glob.as_str(), rule.word)), allowance);
    }

    /// The texts of the rules that have their bit in `bits`.
    fn among(&self, bits: u64) -> impl Iterator<Item = &str> {
        let chosen = self.0.iter().enumerate().filter(move |(at, _)| bits >> at & 1 != 0);
        chosen.map(|(_, rule)| rule.text.as_str())
    }

    pub(crate) fn has_unmatched(&self, shared: &SharedAdvice) -> bool {
        self.among(!shared.matched.load(Relaxed)).next().is_some()
    }

    /// Where the rules were not followed, if anywhere.
    pub(crate) fn shortfall(&self, shared: &SharedAdvice) -> Option<String> {
        let mut parts = Vec::new();
        for (bits, what) in [
            (
                !shared.matched.load(Relaxed),
                "matched no mapping (executables, libraries, and static and Go programs are out of reach)",
            ),
            (shared.refused.load(Relaxed), "was refused by the kernel for some mappings"),
            (
                shared.too_large.load(Relaxed),
                "was left out where it would have read over half of the available memory",
            ),
        ] {
            let names: Vec<_> = self.among(bits).map(|text| format!("{text:?}")).collect();
            if !names.is_empty() {
                parts.push(format!("advice {} {what}", names.join(", ")));
            }
        }
        for (obstacle, text) in [
            (Obstacles::SANDBOX, "a process sandboxed itself, and got no advice from then on"),
            (Obstacles::NO_PATH, "some files got no advice, since /proc did not give their paths"),
            (
                Obstacles::TOO_MANY_MAPPINGS,
                "a process had over 4,096 advised mappings, so its own advice may have won on the older ones",
            ),
        ] {
            if shared.obstacles().contains(obstacle) {
                parts.push(text.into());
            }
        }
        (!parts.is_empty()).then(|| parts.join("; "))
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
        let mut rules = Vec::new();
        loop {
            // A comma before the first `=` belongs to the glob.
            let equals = text.find('=').ok_or(FORM)?;
            let (rule, rest) =
                text.split_at(text[equals..].find(',').map_or(text.len(), |at| equals + at));
            let (glob, word) =
                rule.rsplit_once('=').filter(|(glob, _)| !glob.is_empty()).ok_or(FORM)?;
            let known = WORDS.iter().position(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
            let word = known.ok_or_else(|| format!("{word:?} is no advice; {FORM}"))?;
            if rules.len() == MAX_RULES {
                return Err(too_many());
            }
            rules.push(AdviceRule {
                text: format!("{glob}={}", WORDS[word].0),
                glob: paths::checked(glob).map_err(|problem| problem.to_string())?,
                word,
            });
            let Some(rest) = rest.strip_prefix(',') else { return Ok(Self(rules)) };
            text = rest.trim_start();
        }
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.among(u64::MAX).collect::<Vec<_>>().join(","))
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
        let naming = |path| rules.0.iter().position(|rule| rule.names(path));
        assert_eq!(paths.map(naming), [Some(0), Some(1), Some(2), None, None]);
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
