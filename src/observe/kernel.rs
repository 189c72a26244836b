//! Which kernel this is.

use std::sync::LazyLock;

use crate::sys::sandbox;
use crate::types::KernelVersion;

/// As `uname -r` prints it. Empty where a filter would kill for asking.
pub(crate) fn release() -> &'static str {
    static RELEASE: LazyLock<String> = LazyLock::new(|| match sandbox::survives_uname() {
        true => rustix::system::uname().release().to_string_lossy().into(),
        false => String::new(),
    });
    &RELEASE
}

pub(crate) fn version() -> Option<KernelVersion> {
    KernelVersion::parse(release())
}
