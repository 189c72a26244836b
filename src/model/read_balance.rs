//! Sharing the bytes that the program has read among its files.
//!
//! What samples have seen come is taken off first. The rest goes to the files whose loading no sample
//! could show, in order of their evidence, and never more to one than it can have had. What is left
//! then has no name.

use rustc_hash::FxHashMap;

use super::held_files::HeldFiles;
use super::regions::Regions;
use super::turnover::ReadClaims;
use crate::types::{FileKey, Nanos, SECOND};

/// In pages, a file's part of what no sample explains.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReadShare {
    /// They came and went between two samples.
    pub turnover: u64,
    /// They came before the first sample, or where none can be taken.
    pub unsampled: u64,
}

/// A file, its weight, and the most that it can take.
pub(super) type PageClaim = (FileKey, u64, u64);

/// What no file got is kept for so long, or up to twice that.
const KEPT_FOR: Nanos = 3 * SECOND;

/// The pages that have been read and are not yet any file's.
#[derive(Debug, Default)]
pub(super) struct UnnamedPages {
    /// Of this interval.
    new: u64,
    /// Of earlier ones, the older first. Bytes are counted before their sample is taken, which can be late.
    spare: [u64; 2],
    spare_since: Nanos,
}

impl UnnamedPages {
    pub fn new_pages(&self) -> u64 {
        self.new
    }

    /// For claims that are so well founded that they may take spare pages too.
    pub fn share_all(&mut self, claims: Vec<PageClaim>) -> Vec<(FileKey, u64)> {
        let all = self.spare.into_iter().fold(self.new, u64::saturating_add);
        let shares = Self { new: all, ..Self::default() }.share_new(claims);
        let mut taken: u64 = shares.iter().map(|(_, pages)| pages).sum();
        for pages in self.spare.iter_mut().chain([&mut self.new]) {
            let part = taken.min(*pages);
            (*pages, taken) = (*pages - part, taken - part);
        }
        shares
    }

    fn begin_interval(&mut self, new: u64, now: Nanos) {
        let latest = self.spare[1].saturating_add(std::mem::replace(&mut self.new, new));
        self.spare = match now.saturating_sub(self.spare_since) / KEPT_FOR {
            0 => [self.spare[0], latest],
            1 => [latest, 0],
            _ => [0, 0],
        };
        if now >= self.spare_since + KEPT_FOR {
            self.spare_since = now;
        }
    }

    pub fn share_new(&mut self, mut claims: Vec<PageClaim>) -> Vec<(FileKey, u64)> {
        claims.retain(|(_, weight, most)| *weight > 0 && *most > 0);
        // Those that are soonest full come first, so that the others get what they leave.
        let fill =
            |&(key, weight, most): &PageClaim| ((u128::from(most) << 32) / u128::from(weight), key);
        claims.sort_unstable_by_key(fill);
        let mut weights: u128 = claims.iter().map(|(_, weight, _)| u128::from(*weight)).sum();
        let mut shares = Vec::new();
        for (key, weight, most) in claims {
            let pages = most.min((u128::from(self.new) * u128::from(weight) / weights) as u64);
            (self.new, weights) = (self.new - pages, weights - u128::from(weight));
            if pages > 0 {
                shares.push((key, pages));
            }
        }
        shares
    }
}

/// The bytes read, against the pages that samples have seen come.
#[derive(Debug, Default)]
pub(super) struct ReadBalance {
    read_bytes: u64,
    /// In pages. Samples are taken after the bytes are counted, so they can be ahead.
    unexplained: u64,
    seen_ahead: u64,
    unnamed: UnnamedPages,
}

impl ReadBalance {
    /// `read_bytes` is the total so far.
    pub fn add_read(&mut self, read_bytes: u64, page_size: u64) {
        self.unexplained += (read_bytes / page_size).saturating_sub(self.read_bytes / page_size);
        self.read_bytes = self.read_bytes.max(read_bytes);
    }

    /// The shares of the mapped files that get any. Held files keep their own.
    pub fn settle(
        &mut self,
        regions: &mut Regions,
        held: &mut HeldFiles,
        now: Nanos,
    ) -> FxHashMap<FileKey, ReadShare> {
        let (claims, reserved) = take_claims(regions);
        if claims.is_empty() && !held.has_samples() {
            return FxHashMap::default();
        }
        let known = claims.iter().map(|(_, claims)| claims.seen + claims.turnover.0);
        let explained = self.seen_ahead + known.sum::<u64>();
        let read = self.unexplained.saturating_sub(reserved).max(explained.min(self.unexplained));
        self.unexplained -= read;
        // Pages that others load, or holes, must not be set against reads for ever.
        let has_turnover = claims.iter().any(|(_, claims)| claims.turnover.1 > 0);
        self.seen_ahead = if has_turnover { explained.saturating_sub(read).min(read) } else { 0 };

        let left = &mut self.unnamed;
        left.begin_interval(read.saturating_sub(explained), now);
        let mut shares = FxHashMap::<FileKey, ReadShare>::default();
        for (key, claims) in claims.iter().filter(|(_, claims)| claims.turnover.0 > 0) {
            shares.entry(*key).or_default().turnover = claims.turnover.0;
        }
        let each = |claim: fn(&ReadClaims) -> (u64, u64)| {
            Vec::from_iter(claims.iter().map(|(key, it)| (*key, claim(it).0, claim(it).1)))
        };
        held.take_seen(left, regions);
        let missed = left.share_all(each(|it| (it.least, it.least)));
        let likely = left.share_new(each(|it| (it.likely, it.likely - it.least)));
        held.take_doubtful(left);
        let more_turnover =
            |it: &ReadClaims| (it.seen + it.turnover.0 + 1, it.turnover.1 - it.turnover.0);
        for (key, pages) in left.share_new(each(more_turnover)) {
            shares.entry(key).or_default().turnover += pages;
        }
        let possible = left.share_new(each(|it| (it.likely.max(1), it.most - it.likely)));
        held.take_unseen(left);

        for (key, pages) in [missed, likely, possible].concat() {
            shares.entry(key).or_default().unsampled += pages;
        }
        for (key, _) in &claims {
            if let Some(hidden) = &mut regions.files[*key].hidden {
                let pages = shares.get(key).map_or(0, |share| share.unsampled);
                (hidden.pages_read, hidden.was_loading) = (hidden.pages_read + pages, pages > 0);
            }
        }
        shares
    }
}

/// The claims of the files whose sample has come or never will, and the pages to keep for the others.
fn take_claims(regions: &mut Regions) -> (Vec<(FileKey, ReadClaims)>, u64) {
    let (mut claims, mut reserved) = (Vec::new(), 0u64);
    for key in regions.files.active() {
        let file = &regions.files[key];
        if file.sample_outcome.is_none() {
            let Some(turnover) = &file.turnover else { continue };
            if regions.of_file(key).any(|region| regions[region].ended_in.is_none()) {
                reserved = reserved.saturating_add(turnover.likely_pages(file));
                continue;
            }
        }
        let file = &mut regions.files[key];
        let is_seen = file.sample_outcome == Some(Ok(()));
        let turnover = file.turnover.take().unwrap_or_default();
        claims.push((key, turnover.claims(file, is_seen)));
        if is_seen {
            file.turnover = turnover.into_next();
        }
    }
    (claims, reserved)
}
