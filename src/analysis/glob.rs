//! Patterns that make one file of many. They match as the `path` cell of a labels file does.

use std::str::FromStr;
use std::sync::Arc;

use crate::log::format::unescape;
use crate::types::Matcher;

/// A full path, a file's name or a glob. Its text names the files that it matches.
#[derive(Clone)]
pub struct Glob {
    pub(super) text: String,
    matcher: Arc<dyn Matcher + Send + Sync>,
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { text: text.into(), matcher: Arc::new(crate::labels::matcher(text)?) })
    }
}

impl Glob {
    /// Takes a path as the log spells it.
    pub(super) fn matches(&self, path: &str) -> bool {
        !self.matcher.groups_for(&unescape(path)).is_empty()
    }
}
