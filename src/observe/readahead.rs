//! How much the kernel reads around a miss, which is a setting of each device.

use std::fs;

use rustc_hash::FxHashMap;

/// The kernel's default, for where `/sys` does not tell, as on overlayfs and btrfs.
const DEFAULT_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(crate) struct Readahead(FxHashMap<u64, u64>);

impl Readahead {
    /// `device` is as `stat` gives it.
    pub fn bytes(&mut self, device: u64) -> u64 {
        *self.0.entry(device).or_insert_with(|| {
            let name = format!("{}:{}", libc::major(device), libc::minor(device));
            // A partition has the setting of its disk.
            [format!("/sys/class/bdi/{name}"), format!("/sys/dev/block/{name}/../bdi")]
                .iter()
                .find_map(|folder| fs::read_to_string(format!("{folder}/read_ahead_kb")).ok())
                .and_then(|text| text.trim().parse::<u64>().ok())
                .map_or(DEFAULT_BYTES, |kibibytes| kibibytes << 10)
        })
    }
}
