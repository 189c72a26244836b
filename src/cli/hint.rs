//! The words of a suggested command, which must be safe on a terminal and still work when pasted.

use super::text::printable;
use crate::log::format::{escape, unescape};
use crate::log::shell::{self, CUT_MARK, MAX_COMMAND};

/// One word. What a terminal cannot show goes in `$'…'`, which bash, zsh and POSIX.1-2024 read.
pub fn quote(word: &[u8]) -> String {
    match String::from_utf8(shell::quote(word)) {
        Ok(quoted) if printable(&quoted) == quoted => quoted,
        _ => format!("$'{}'", printable(&escape(word)).replace('\'', r"\x27")),
    }
}

/// A path as one word that no command takes for a flag.
pub fn operand(path: &[u8]) -> String {
    if path.starts_with(b"-") { quote(&[b"./", path].concat()) } else { quote(path) }
}

/// The flag `--advise`, with a rule for each glob.
pub fn advise(globs: &[String], advice: &str) -> String {
    // After an `=`, a comma would begin the next rule.
    let rule = |glob: &String| match glob.split_once('=') {
        Some((before, after)) => format!("{before}={}={advice}", after.replace(',', "?")),
        None => format!("{glob}={advice}"),
    };
    let rules = Vec::from_iter(globs.iter().map(rule)).join(",");
    // As a word of its own, such a rule would be taken for a flag.
    let separator = if rules.starts_with('-') { '=' } else { ' ' };
    format!("--advise{separator}{}", quote(rules.as_bytes()))
}

/// The note `command=` quoted afresh, since a log may hold anything. `None` if it is not whole.
pub fn command(note: &str) -> Option<String> {
    if note.len() > MAX_COMMAND && note.ends_with(CUT_MARK) {
        return None;
    }
    let words = shlex::bytes::split(&unescape(note))?;
    if words.iter().all(Vec::is_empty) {
        return None;
    }
    Some(words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_rule_stays_one_value_and_one_rule() {
        let advise = |glob: &str, advice| advise(&[glob.into()], advice);
        assert_eq!(advise("/db/a,b", "random"), "--advise /db/a,b=random");
        assert_eq!(advise("/db/day=1,2", "random"), "--advise '/db/day=1?2=random'");
        assert_eq!(advise("-*.seg", "random"), "--advise='-*.seg=random'");
    }
}
