//! Names for ranges of files, as a labels file gives them.

use std::ops::Range;

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LabelRange {
    pub offsets: Range<u64>,
    /// An index into [`Labels::names`].
    pub name: u32,
    /// Of two equal ranges, the one on the later line wins.
    pub line: u32,
}

/// Tells which groups of ranges apply to a mapped file.
pub(crate) trait Matcher: std::fmt::Debug + Send {
    /// Indices into [`Labels::groups`], in ascending order.
    fn groups_for(&self, path: &[u8]) -> Vec<usize>;
}

#[derive(Debug)]
pub(crate) struct Labels {
    /// Each distinct label, once.
    pub names: Vec<Text>,
    /// The ranges for each distinct `path` cell.
    pub groups: Vec<Vec<LabelRange>>,
    pub matcher: Box<dyn Matcher>,
}
