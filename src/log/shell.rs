//! Quoting for a shell: of the note `command=`, and of the commands that faultmap suggests.
//!
//! `shlex` reads this back, but does not write it. It quotes every `--flag=value`, and it doubles
//! backslashes, which version 0.1.0 does not undo when it reads a log.

/// A spreadsheet's cell holds 32,767 characters, and a class path can be longer.
pub(crate) const MAX_COMMAND: usize = 8000;

/// What follows a command that was cut at [`MAX_COMMAND`] bytes.
pub(crate) const CUT_MARK: &str = " ...";

/// One word, in quotes unless it needs none. Control characters and invalid bytes stay as they are.
pub(crate) fn quote(word: &[u8]) -> Vec<u8> {
    let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    if let Ok(text) = str::from_utf8(word)
        && !text.is_empty()
        && text.chars().all(is_plain)
        // zsh expands a leading `=`.
        && !text.starts_with('=')
    {
        return word.into();
    }
    let pieces: Vec<_> = word.split(|byte| *byte == b'\'').collect();
    [b"'", pieces.join(br#"'"'"'"#.as_slice()).as_slice(), b"'"].concat()
}

/// The value of the note `command=`.
pub(crate) fn command_line<'a>(arguments: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut line = arguments.map(quote).collect::<Vec<_>>().join(&b' ');
    if line.len() > MAX_COMMAND {
        line.truncate(MAX_COMMAND);
        line.extend(CUT_MARK.bytes());
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_need_quotes_get_them() {
        let words = ["db", "--size=1,5%", "données", "", "=x", "it's $HOME", r"a\b", "a\u{a0}b"];
        assert_eq!(
            String::from_utf8(command_line(words.into_iter().map(str::as_bytes))).unwrap(),
            "db --size=1,5% données '' '=x' 'it'\"'\"'s $HOME' 'a\\b' 'a\u{a0}b'"
        );
    }
}
