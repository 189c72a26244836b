//! Names that are short enough for a legend, and still tell each thing from all the others.

use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use crate::cli::text::keep_distinct;

const WIDTH: usize = 48;

/// What `usual` calls each, unless that is long or another is called so too.
pub fn short(names: &[String], usual: fn(&str) -> Option<String>) -> Vec<String> {
    let usual = Vec::from_iter(names.iter().map(|name| usual(name)));
    let mut uses = FxHashMap::<_, usize>::default();
    for name in &usual {
        *uses.entry(name).or_default() += 1;
    }
    let choose = |(name, distinct): (&Option<String>, String)| {
        name.clone().filter(|text| uses[name] == 1 && text.width() <= WIDTH).unwrap_or(distinct)
    };
    usual.iter().zip(keep_distinct(names, WIDTH)).map(choose).collect()
}

/// The last part of a path. A glob or a tag has none.
pub fn file_name(path: &str) -> Option<String> {
    let name = path.strip_prefix('/')?.rsplit('/').next()?;
    (!name.is_empty()).then(|| name.into())
}
