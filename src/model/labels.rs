//! Labels: names for ranges of files. There can be a million, so no interval's work visits them all.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::claims::{Claim, Rank, intersection, overlapping, resolve_overlaps};
use super::file::restricted;
use crate::types::{Labels, Matcher, Pages, Spans, Text, page_range};

/// A label with more ranges than this keeps its set of pages, and does not build it on demand.
const FEW_RANGES: usize = 8;

/// How many of a file's largest labels are kept in mind, as candidates for a row in every interval.
const LARGEST: usize = 32;

/// A range of more pages than this is not spelled out in a set. It may reach far past its file's end.
const MANY_PAGES: u64 = 1 << 16;

/// The pages whose first byte lies in some claims.
#[derive(Clone, Debug, Default)]
struct ClaimedPages {
    short: Pages,
    long: Spans,
}

impl ClaimedPages {
    /// The claims must be in order.
    fn new<'a>(claims: impl Iterator<Item = &'a Claim<u32>>, page_size: u64) -> Self {
        let mut all = Self::default();
        for Claim { offsets, .. } in claims {
            let pages = offsets.start.div_ceil(page_size)..offsets.end.div_ceil(page_size);
            match pages.end - pages.start {
                1 => drop(all.short.try_push(page_range(&pages).start)),
                ..MANY_PAGES => drop(all.short.insert_range(page_range(&pages))),
                MANY_PAGES.. => all.long.insert(pages),
            }
        }
        all
    }

    fn within(&self, pages: &Spans) -> Pages {
        let mut found = restricted(&self.short, pages);
        for part in pages.iter().flat_map(|span| self.long.within(span)) {
            found.insert_range(page_range(&part));
        }
        found
    }
}

/// The labels of one file, without overlaps.
#[derive(Debug)]
pub(crate) struct LabelMap {
    groups: Vec<usize>,
    page_size: u64,
    claims: Vec<Claim<u32>>,
    /// The claims' indices, sorted by label and then by offset, each with the bytes of all before it.
    by_label: Vec<(u32, u64)>,
    /// The bytes of all claims before each claim.
    bytes_before: Vec<u64>,
    pages_of: FxHashMap<u32, ClaimedPages>,
    all_pages: ClaimedPages,
    pub label_count: usize,
    pub largest: Vec<u32>,
}

impl LabelMap {
    fn new(groups: Vec<usize>, claims: Vec<Claim<u32>>, page_size: u64) -> Self {
        let claims = resolve_overlaps(claims);
        let length =
            |index: u32| claims[index as usize].offsets.end - claims[index as usize].offsets.start;
        let mut order: Vec<u64> = claims
            .iter()
            .zip(0..)
            .map(|(claim, index)| u64::from(claim.name) << 32 | index)
            .collect();
        order.sort_unstable();
        let running =
            |sum: &mut u64, index: u32| Some((index, std::mem::replace(sum, *sum + length(index))));
        let by_label = order.into_iter().map(|key| key as u32).scan(0, running).collect();
        let bytes_before = (0..claims.len() as u32).scan(0, running).map(|(_, sum)| sum).collect();
        let mut map = Self {
            groups,
            page_size,
            by_label,
            bytes_before,
            pages_of: <_>::default(),
            all_pages: ClaimedPages::new(claims.iter(), page_size),
            claims,
            label_count: 0,
            largest: Vec::new(),
        };
        let (mut sizes, mut pages_of) = (Vec::new(), FxHashMap::default());
        for ranges in map.by_label.chunk_by(|a, b| map.claim(a).name == map.claim(b).name) {
            let claims = || ranges.iter().map(|entry| map.claim(entry));
            let label = map.claim(&ranges[0]).name;
            sizes.push((
                Reverse(claims().map(|c| c.offsets.end - c.offsets.start).sum::<u64>()),
                label,
            ));
            if ranges.len() > FEW_RANGES {
                pages_of.insert(label, ClaimedPages::new(claims(), page_size));
            }
        }
        (map.label_count, map.pages_of) = (sizes.len(), pages_of);
        if sizes.len() > LARGEST {
            sizes.select_nth_unstable(LARGEST);
        }
        map.largest = sizes.into_iter().take(LARGEST).map(|(_, label)| label).collect();
        map
    }

    fn claim(&self, entry: &(u32, u64)) -> &Claim<u32> {
        &self.claims[entry.0 as usize]
    }

    pub(super) fn within(&self, offsets: &Range<u64>) -> &[Claim<u32>] {
        overlapping(&self.claims, offsets)
    }

    pub fn label_at(&self, offset: u64) -> Option<u32> {
        Some(self.at(offset)?.name)
    }

    pub(super) fn at(&self, offset: u64) -> Option<&Claim<u32>> {
        self.within(&(offset..offset.saturating_add(1))).first()
    }

    /// Each label, once.
    pub fn labels(&self) -> impl Iterator<Item = u32> {
        let mut rest = &self.by_label[..];
        std::iter::from_fn(move || {
            let label = self.claim(rest.first()?).name;
            rest = &rest[rest.partition_point(|entry| self.claim(entry).name == label)..];
            Some(label)
        })
    }

    fn ranges_of(&self, label: u32, offsets: &Range<u64>) -> &[(u32, u64)] {
        let is_before = |entry: &(u32, u64)| {
            (self.claim(entry).name, self.claim(entry).offsets.end) <= (label, offsets.start)
        };
        let rest = &self.by_label[self.by_label.partition_point(is_before)..];
        &rest[..rest.partition_point(|entry| {
            (self.claim(entry).name, self.claim(entry).offsets.start) < (label, offsets.end)
        })]
    }

    /// Where a label's part of `spans` starts, and how many bytes it has.
    pub fn extent(&self, label: u32, spans: &Spans) -> Option<(u64, u64)> {
        let in_span = |span: Range<u64>| {
            let ranges = self.ranges_of(label, &span);
            let (first, last) = (ranges.first()?, ranges.last()?);
            let start = self.claim(first).offsets.start.max(span.start);
            Some((
                start,
                clipped_bytes(self.claim(first), self.claim(last), last.1 - first.1, &span),
            ))
        };
        spans.iter().filter_map(in_span).reduce(|(start, sum), (_, bytes)| (start, sum + bytes))
    }

    /// How many bytes of `spans` have any label.
    pub fn bytes_in(&self, spans: &Spans) -> u64 {
        let in_span = |span: Range<u64>| {
            let first = self.claims.partition_point(|claim| claim.offsets.end <= span.start);
            let last = first + self.within(&span).len().checked_sub(1)?;
            Some(clipped_bytes(
                &self.claims[first],
                &self.claims[last],
                self.bytes_before[last] - self.bytes_before[first],
                &span,
            ))
        };
        spans.iter().filter_map(in_span).sum()
    }

    /// Those of `pages` whose first byte has any label.
    pub fn labelled(&self, pages: &Spans) -> Pages {
        self.all_pages.within(pages)
    }

    /// Those of `pages` whose first byte has this label.
    pub fn pages_of(&self, label: u32, pages: &Spans) -> Pages {
        if let Some(known) = self.pages_of.get(&label) {
            return known.within(pages);
        }
        let claims = self.ranges_of(label, &(0..u64::MAX)).iter().map(|entry| self.claim(entry));
        ClaimedPages::new(claims, self.page_size).within(pages)
    }
}

/// The bytes in `span` of a run of claims, given those of all but its last.
fn clipped_bytes(
    first: &Claim<u32>,
    last: &Claim<u32>,
    before_last: u64,
    span: &Range<u64>,
) -> u64 {
    before_last + (last.offsets.end.min(span.end) - last.offsets.start)
        - span.start.saturating_sub(first.offsets.start)
}

/// All labels, and which of them have met a mapping.
#[derive(Debug)]
pub(crate) struct LabelTable {
    names: Vec<Text>,
    matcher: Box<dyn Matcher>,
    /// One for each group, and then one for each combination that some file has matched.
    maps: FxHashMap<Vec<usize>, Arc<LabelMap>>,
    /// For each group, the offsets that have been mapped.
    mapped: Vec<Spans>,
    page_size: u64,
}

impl LabelTable {
    pub fn new(Labels { names, groups, matcher }: Labels, page_size: u64) -> Self {
        let mapped = vec![Spans::default(); groups.len()];
        let maps = groups.into_iter().enumerate().map(|(group, ranges)| {
            let claims = ranges.into_iter().map(|range| {
                let rank = Rank {
                    length: range.offsets.end - range.offsets.start,
                    newness: Reverse(range.line.into()),
                };
                Claim { offsets: range.offsets, rank, name: range.name }
            });
            (vec![group], Arc::new(LabelMap::new(vec![group], claims.collect(), page_size)))
        });
        Self { names, matcher, maps: maps.collect(), mapped, page_size }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, label: u32) -> &Text {
        &self.names[label as usize]
    }

    pub fn map_for(&mut self, path: &[u8]) -> Option<Arc<LabelMap>> {
        let groups = Some(self.matcher.groups_for(path)).filter(|groups| !groups.is_empty())?;
        if !self.maps.contains_key(&groups) {
            let claims = groups
                .iter()
                .flat_map(|group| self.maps[[*group].as_slice()].claims.iter().cloned());
            let map = LabelMap::new(groups.clone(), claims.collect(), self.page_size);
            self.maps.insert(groups.clone(), map.into());
        }
        self.maps.get(&groups).cloned()
    }

    pub fn note_mapped(&mut self, map: &LabelMap, offsets: &Spans) {
        for group in &map.groups {
            self.mapped[*group].extend(offsets.iter());
        }
    }

    /// The labels that have named no part of any mapping.
    pub fn unmatched(&self) -> Vec<Text> {
        let mut is_matched = vec![false; self.names.len()];
        for (group, mapped) in self.mapped.iter().enumerate() {
            let map = &self.maps[[group].as_slice()];
            for claim in mapped.iter().flat_map(|span| map.within(&span)) {
                is_matched[claim.name as usize] = true;
            }
        }
        self.names
            .iter()
            .zip(is_matched)
            .filter(|(_, is_matched)| !is_matched)
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// The parts of a tag's claim that no smaller label takes from it. A tag is newer than any label.
pub(super) fn won_by_tag(claim: &Claim<Text>, labels: &LabelMap) -> Spans {
    let smaller =
        labels.within(&claim.offsets).iter().filter(|label| label.rank.length < claim.rank.length);
    let lost: Spans = smaller.map(|label| intersection(&label.offsets, &claim.offsets)).collect();
    lost.gaps(claim.offsets.clone()).collect()
}
