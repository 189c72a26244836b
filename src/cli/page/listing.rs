//! The page's files, tags and cgroups, each with its track in every run.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::names;
use super::run::{PageRun, marks};
use super::traced::FineTracks;
use super::track::{FIELDS, Track, Tracks};
use crate::analysis::{By, Group, Groups, Ranking, Sums, cgroup_name};
use crate::cli::logs::columns::{Columns, sign, size};
use crate::cli::logs::layout::{UNPLACED, UNTAGGED};
use crate::cli::text::{count, printable};
use crate::log::Method;

/// The rest share one line.
const MAX_LINES: usize = 10_000;

/// The files, and then the tags and the cgroups if there are any. `all` is the sum of the runs.
pub fn all(runs: &[PageRun], all: &Sums, fine: Option<&FineTracks>) -> Value {
    let is_listed =
        |by: &By| *by == By::File || runs.iter().any(|run| groups(run, *by).has_names());
    let listed = [By::File, By::Tag, By::Cgroup].into_iter().filter(is_listed);
    let sides = |by| Vec::from_iter(runs.iter().map(|run| ListingSide::new(run, by, all, fine)));
    listed.map(|by| listing(by, &sides(by))).collect()
}

fn groups(run: &PageRun, by: By) -> &Groups {
    match by {
        By::Tag => &run.analysis.tags,
        By::Cgroup => &run.analysis.cgroups,
        _ => &run.analysis.groups,
    }
}

/// A `Listing` of `assets/data.js`.
fn listing(by: By, sides: &[ListingSide]) -> Value {
    let (noun, nameless, usual_name): (_, _, fn(&str) -> _) = match by {
        By::Tag => ("tag", UNTAGGED, names::file_name),
        By::Cgroup => ("cgroup", "[unknown]", cgroup_name),
        _ => ("file", "[unknown]", names::file_name),
    };
    let ranked = ranked_names(sides);
    let (listed, rest) = ranked.split_at(ranked.len().min(MAX_LINES));
    let shown = |name: &&str| if name.is_empty() { nameless.into() } else { printable(name) };
    let shown = Vec::from_iter(listed.iter().map(shown));
    let short = names::short(&shown, usual_name);

    let line = |name: &str, short: &str, side: &dyn Fn(&ListingSide) -> Value| json!({"name": name, "short": short, "sides": Value::from_iter(sides.iter().map(side))});
    let lines = listed.iter().zip(shown.iter().zip(&short));
    let lines = lines.map(|(key, (name, short))| line(name, short, &|side| side.one(key)));
    let more = format!("({} more)", count(rest.len() as u64));
    json!({
        "noun": noun,
        "lines": Value::from_iter(lines),
        "folded": (!rest.is_empty()).then(|| line(&more, &more, &|side| side.several(rest))),
        "unplaced": line(UNPLACED, UNPLACED, &|side| side.unplaced()),
        "count": ranked.len(),
    })
}

/// Each by its best place in any run.
fn ranked_names<'a>(sides: &[ListingSide<'a>]) -> Vec<&'a str> {
    let mut places = FxHashMap::<&str, usize>::default();
    for side in sides {
        for name in side.tracks.keys() {
            // The line of all that has no name is never folded.
            let place = side.groups.get(&**name).map_or(0, |&(place, _)| place);
            places.entry(name).and_modify(|best| *best = place.min(*best)).or_insert(place);
        }
    }
    let mut names = Vec::from_iter(places.keys().copied());
    names.sort_by_key(|name| (places[name], name.is_empty(), *name));
    names
}

/// One run's part in a listing.
struct ListingSide<'a> {
    run: &'a PageRun,
    all: &'a Sums,
    /// Each with its place by cost.
    groups: FxHashMap<&'a str, (usize, &'a Group)>,
    tracks: &'a Tracks,
    /// The trace's tracks of these names, and of what it did not place.
    fine: Option<(&'a Tracks, &'a Track)>,
}

impl<'a> ListingSide<'a> {
    fn new(run: &'a PageRun, by: By, all: &'a Sums, fine: Option<&'a FineTracks>) -> Self {
        let ranked = groups(run, by).ranked(Ranking::Cost).into_iter().enumerate();
        Self {
            run,
            all,
            groups: ranked.map(|(place, (key, group))| (&*key.name, (place, group))).collect(),
            tracks: run.timeline.tracks(by),
            fine: fine.and_then(|fine| Some((fine.tracks(by)?, &fine.unplaced))),
        }
    }

    /// Null if this run has no such line.
    fn one(&self, name: &str) -> Value {
        let Some(track) = self.tracks.get(name) else { return Value::Null };
        let fine = self.fine_of(&[name]);
        if let Some((_, group)) = self.groups.get(name) {
            return self.json(&group.sums, self.whole(group), track, fine.as_ref());
        }
        // What has no tag has no group, and is as certain as the files that it lies in.
        let files = self.run.analysis.groups.ranked(Ranking::Cost);
        let files = Group::merged(files.into_iter().map(|(_, group)| group));
        self.json(&files.sums, Map::new(), track, fine.as_ref())
    }

    fn several(&self, names: &[&str]) -> Value {
        let group = Group::merged(names.iter().filter_map(|name| Some(self.groups.get(name)?.1)));
        let track = Track::merged(names.iter().filter_map(|name| self.tracks.get(*name)));
        self.json(&group.sums, self.whole(&group), &track, self.fine_of(names).as_ref())
    }

    fn unplaced(&self) -> Value {
        let (group, track) = (&self.run.analysis.unplaced, &self.run.timeline.unplaced);
        self.json(&group.sums, self.whole(group), track, self.fine.map(|(_, track)| track))
    }

    fn fine_of(&self, names: &[&str]) -> Option<Track> {
        let (tracks, _) = self.fine?;
        Some(Track::merged(names.iter().filter_map(|name| tracks.get(*name))))
    }

    /// A `Side` of `assets/data.js`.
    fn json(
        &self,
        sums: &Sums,
        whole: Map<String, Value>,
        track: &Track,
        fine: Option<&Track>,
    ) -> Value {
        let (mut marks, first) = (marks(sums), self.run.timeline.first);
        if track.is_bounded() {
            marks.insert("resident".into(), sign(Method::LowerBound).into());
        }
        json!({
            "marks": marks,
            "track": track.counts_json(first),
            "fine": fine.map(|fine| fine.counts_json(0)),
            "levels": track.levels_json(first),
            "whole": whole,
        })
    }

    /// The cells that no track adds up to, as the terminal's table has them, with what they sort by.
    fn whole(&self, group: &Group) -> Map<String, Value> {
        let (Group { sums, stalls, .. }, level) = (group, group.level());
        let mut columns = Columns::new(self.all);
        let mut whole = Map::new();
        for (title, cell) in columns.titled(sums, Some(stalls)) {
            let key = match title {
                "p50" => stalls.percentiles(sums)[0],
                "p99" => stalls.percentiles(sums)[1],
                "max" => stalls.percentiles(sums)[2],
                "touched" => sums.touches.touched,
                "written" => sums.touches.written.sum,
                "never touched" => sums.touches.unused().sum,
                _ => {
                    debug_assert!(title == "time lost" || FIELDS.contains(&title), "{title}");
                    None
                }
            };
            whole.extend(key.map(|key| (title.into(), json!([cell, key]))));
        }
        if let Some(known) = level {
            let share = known.resident as f64 / known.mapped as f64;
            whole.insert("mapped".into(), json!([size(Some(known.mapped)), known.mapped]));
            whole.insert("resident".into(), json!([columns.resident(level), share as f32]));
        }
        whole
    }
}
