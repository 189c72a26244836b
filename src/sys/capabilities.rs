//! A thread's capabilities.

pub(crate) use rustix::thread::CapabilitySet;
use rustix::thread::{CapabilitySets, capabilities, set_capabilities, set_no_new_privs};

/// Gives up all but `wanted` for good, also for the threads that start later. Returns those of
/// `wanted` that it does not have.
pub(crate) fn keep_only(wanted: CapabilitySet) -> std::io::Result<CapabilitySet> {
    let kept = capabilities(None)?.effective & wanted;
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    // Or root would have them all again after an `exec`.
    set_no_new_privs(true)?;
    Ok(wanted - kept)
}
