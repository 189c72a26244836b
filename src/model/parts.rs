//! Dividing a region among its tags and labels.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::claims::{Claim, Rank, resolve_overlaps};
use super::file;
use super::labels::{LabelMap, LabelTable, won_by_tag};
use crate::types::{Measure, Pages, PartCounts, Spans, Text, page_range};

/// How many ended tags a region keeps in mind in one interval. Later ones still get their misses.
const MAX_ENDED: usize = 1 << 18;

/// In a file with more labels than this, one has a row only when it misses or its pages change.
pub(super) const MANY_LABELS: usize = 10_000;

/// What a region with tags or labels keeps about them.
#[derive(Debug, Default)]
pub(super) struct Tagged {
    pub counts: FxHashMap<Text, PartCounts>,
    /// The labels among `counts`.
    pub labels_hit: FxHashSet<u32>,
    /// Tags that ended in this interval still have their pages in it.
    ended: FxHashMap<(Text, std::ops::Range<u64>), Rank>,
    /// The size and residency on each part's latest row.
    pub written: FxHashMap<Option<Text>, (u64, Measure)>,
}

impl Tagged {
    pub fn keep_ended(&mut self, Claim { offsets, rank, name }: Claim<Text>) {
        if self.ended.len() < MAX_ENDED {
            self.ended.insert((name, offsets), rank);
        }
    }

    pub fn ended_claims(&self) -> impl Iterator<Item = Claim<Text>> {
        self.ended.iter().map(|((name, offsets), rank)| Claim {
            offsets: offsets.clone(),
            rank: *rank,
            name: name.clone(),
        })
    }

    pub fn absorb(&mut self, other: Self) {
        for claim in other.ended_claims() {
            self.keep_ended(claim);
        }
        self.labels_hit.extend(other.labels_hit);
        for (name, counts) in other.counts {
            self.counts.entry(name).or_default().add(counts);
        }
    }

    /// Returns whether a tag has ended, so that the other parts are larger in the next interval.
    pub fn roll_over(&mut self) -> bool {
        let next = Self { written: std::mem::take(&mut self.written), ..Self::default() };
        !std::mem::replace(self, next).ended.is_empty()
    }
}

/// The bytes of a region that one name has won.
#[derive(Debug, Default)]
pub(super) struct NamedPart {
    pub start: Option<u64>,
    pub size: u64,
    /// The offsets that tags of this name won.
    pub tagged: Spans,
    /// The pages that the label of this name won.
    labelled: Pages,
}

impl NamedPart {
    /// How many of `pages` are this part's. A page goes by its first byte.
    pub fn count(&self, pages: &Pages, page_size: u64) -> u64 {
        file::count(pages, &self.tagged.pages(page_size)) + pages.intersection_len(&self.labelled)
    }

    /// Takes this part's pages out of `pages`, and says how many there were.
    pub fn take(&self, pages: &mut Pages, page_size: u64) -> u64 {
        let count = if pages.is_empty() { 0 } else { self.count(pages, page_size) };
        if count > 0 {
            for span in self.tagged.pages(page_size).iter() {
                pages.remove_range(page_range(&span));
            }
            *pages -= &self.labelled;
        }
        count
    }
}

/// A region's named parts. Of its labels, only those that may need a row.
#[derive(Debug, Default)]
pub(super) struct Division {
    pub parts: BTreeMap<Text, NamedPart>,
    /// All named bytes together, also those of labels that are not in `parts`.
    pub named: NamedPart,
}

/// A file's labels, and what has happened to its pages in this interval.
pub(super) struct Labelling<'a> {
    pub table: &'a LabelTable,
    pub map: &'a LabelMap,
    pub changed: [&'a Pages; 5],
    /// Labels in which nothing has happened may need a row too, as in a region's first interval.
    pub wants_idle: bool,
}

impl Division {
    pub fn new(
        offsets: &Spans,
        tags: Vec<Claim<Text>>,
        tagged: Option<&Tagged>,
        labels: Option<Labelling>,
        page_size: u64,
    ) -> Self {
        let mut division = Self::default();
        for claim in resolve_overlaps(tags) {
            let won = labels.as_ref().map_or_else(
                || claim.offsets.clone().into(),
                |labels| won_by_tag(&claim, labels.map),
            );
            let part = division.parts.entry(claim.name).or_default();
            for span in won.iter().flat_map(|span| offsets.within(span)) {
                part.tagged.insert(span.clone());
                division.named.tagged.insert(span);
            }
        }
        for part in division.parts.values_mut().chain([&mut division.named]) {
            (part.start, part.size) = (part.tagged.start(), part.tagged.total());
        }
        if let Some(labels) = labels {
            let rest = offsets.iter().flat_map(|span| division.named.tagged.gaps(span)).collect();
            division.add_labels(&rest, tagged, &labels, page_size);
        }
        for name in tagged.iter().flat_map(|tagged| tagged.counts.keys()) {
            division.parts.entry(name.clone()).or_default();
        }
        division
    }

    fn add_labels(
        &mut self,
        rest: &Spans,
        tagged: Option<&Tagged>,
        Labelling { table, map, changed, wants_idle }: &Labelling,
        page_size: u64,
    ) {
        let labels: FxHashSet<u32> = if *wants_idle && map.label_count <= MANY_LABELS {
            map.labels().collect()
        } else {
            let changed = changed.iter().flat_map(|pages| pages.iter());
            let changed =
                changed.filter_map(|page| Some(map.at(u64::from(page) * page_size)?.name));
            changed
                .chain(map.largest.iter().chain(tagged.iter().flat_map(|t| &t.labels_hit)).copied())
                .collect()
        };
        let pages = rest.pages(page_size);
        self.named.labelled = map.labelled(&pages);
        self.named.size += map.bytes_in(rest);
        for (label, (start, size)) in
            labels.into_iter().filter_map(|label| Some((label, map.extent(label, rest)?)))
        {
            let part = self.parts.entry(table.name(label).clone()).or_default();
            part.start = Some(part.start.map_or(start, |tagged| tagged.min(start)));
            part.size += size;
            part.labelled = map.pages_of(label, &pages);
        }
    }
}
