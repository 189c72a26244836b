//! Which kernel this is.

use std::sync::LazyLock;

use crate::types::KernelVersion;

/// As `uname -r` prints it. Empty where `/proc/sys` is hidden.
pub(crate) fn release() -> &'static str {
    static RELEASE: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default());
    RELEASE.trim_end()
}

pub(crate) fn version() -> Option<KernelVersion> {
    KernelVersion::parse(release())
}
