//! Whether a rule's glob names a path.
//!
//! The syntax is the `glob` crate's, which checks a rule before it is posted. That crate cannot serve
//! here: it allocates, and it recurses, while a hook may run on a small signal stack.

/// Whether the glob names the path or an end of it, or is spelled like one: a file may be called
/// `part[1]`.
pub(crate) fn names(glob: &str, path: &str) -> bool {
    let mut end = path;
    loop {
        if glob == end || matches(glob, end) {
            return true;
        }
        match after_folder(end) {
            Some(shorter) => end = shorter,
            None => return false,
        }
    }
}

fn after_folder(path: &str) -> Option<&str> {
    let mut chars = path.chars();
    chars.find(|c| *c == '/')?;
    Some(chars.as_str())
}

fn matches(mut glob: &str, mut path: &str) -> bool {
    // Where matching went on after the latest `*`, and after the latest `**/`. On a mismatch the one
    // takes another character, or else the other takes another folder.
    let (mut star, mut stars) = (None, None);
    loop {
        if let Some(rest) = glob.strip_prefix("**") {
            let Some(rest) = rest.strip_prefix('/') else { return true };
            (glob, star, stars) = (rest, None, Some((rest, path)));
        } else if let Some(rest) = glob.strip_prefix('*') {
            (glob, star) = (rest, Some((rest, path)));
        } else if glob.is_empty() && path.is_empty() {
            return true;
        } else if let Some(rests) = take_one(glob, path) {
            (glob, path) = rests;
        } else if let Some((rest, from)) = star
            && let Some(next) = from.strip_prefix(|c| c != '/')
        {
            (glob, path, star) = (rest, next, Some((rest, next)));
        } else if let Some((rest, from)) = stars
            && let Some(next) = after_folder(from)
        {
            (glob, path, star, stars) = (rest, next, None, Some((rest, next)));
        } else {
            return false;
        }
    }
}

/// Matches one character of the path, and returns what is left of both.
fn take_one<'a, 'b>(glob: &'a str, path: &'b str) -> Option<(&'a str, &'b str)> {
    let (mut glob, mut path) = (glob.chars(), path.chars());
    let found = path.next()?;
    let is_match = match glob.next()? {
        '?' => found != '/',
        '[' => take_class(&mut glob, found)? && found != '/',
        wanted => wanted == found,
    };
    is_match.then_some((glob.as_str(), path.as_str()))
}

/// Reads a class such as `[!a-z_]` from after its `[`, and returns whether it has `found`.
fn take_class(glob: &mut core::str::Chars, found: char) -> Option<bool> {
    let mut low = glob.next()?;
    let is_negated = low == '!';
    if is_negated {
        low = glob.next()?;
    }
    let mut is_listed = false;
    // The first member may be `]`.
    loop {
        let mut ahead = glob.clone();
        match (ahead.next(), ahead.next()) {
            (Some('-'), Some(high)) if high != ']' => {
                is_listed |= (low..=high).contains(&found);
                *glob = ahead;
            }
            _ => is_listed |= low == found,
        }
        low = glob.next()?;
        if low == ']' {
            return Some(is_listed != is_negated);
        }
    }
}

#[cfg(test)]
mod tests {
    use glob::{MatchOptions, Pattern};

    #[test]
    fn every_short_glob_matches_as_in_the_glob_crate() {
        /// All texts of up to `most` pieces.
        fn texts(pieces: &[&str], most: usize) -> Vec<String> {
            let mut all = vec![String::new()];
            if most > 0 {
                for rest in texts(pieces, most - 1) {
                    all.extend(pieces.iter().map(|piece| format!("{piece}{rest}")));
                }
            }
            all
        }
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let pieces = ["a", "é", "/", "*", "**/", "/**", "?", "[!a]", "[]a-c-]"];
        let paths = texts(&["a", "é", "/a", "/-"], 3);
        let mut matched = 0;
        for glob in texts(&pieces, 4) {
            // A rule's glob names a file, so it does not end in a slash.
            let (Ok(pattern), false) = (Pattern::new(&glob), glob.ends_with('/')) else { continue };
            for path in &paths {
                let expected = pattern.matches_with(path, options);
                assert_eq!(super::matches(&glob, path), expected, "{glob} on {path}");
                matched += u32::from(expected);
            }
        }
        assert!(matched > 1000, "{matched}");
    }
}
