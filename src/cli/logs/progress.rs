//! A progress bar on standard error, for logs that take a while, and only on a terminal.

use std::io::{self, IsTerminal};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Less than this is read before a bar could be seen.
const MIN_BYTES: u64 = 16 << 20;

/// Counts the bytes of `paths`. It erases itself when it is dropped.
pub(super) fn bar(paths: &[impl AsRef<Path>], is_wanted: bool) -> ProgressBar {
    let size = |path: &Path| Some(path.metadata().ok().filter(|found| found.is_file())?.len());
    let total: Option<u64> = paths.iter().map(|path| size(path.as_ref())).sum();
    let (bar, template) = match total {
        _ if !is_wanted || !io::stderr().is_terminal() => return ProgressBar::hidden(),
        Some(..MIN_BYTES) => return ProgressBar::hidden(),
        Some(total) => (ProgressBar::new(total), "reading {wide_bar} {bytes} of {total_bytes}"),
        None => (ProgressBar::no_length(), "reading {bytes}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
