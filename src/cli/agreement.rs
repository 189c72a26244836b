//! Every view of one recording gives the same figures.

use serde_json::{Value, json};

use super::diff::Diff;
use super::logs::{self, ReadOptions};
use super::page::{HtmlPage, PageRun};
use super::{report, top};
use crate::analysis::{Analysis, By, RunningSums};
use crate::api::summary::Summary;
use crate::log::columns::COLUMNS;
use crate::log::render;
use crate::output::metrics::SeriesTable;
use crate::types::{CheckRow, Interval, Note, NoteKey, RegionRow};

const KIB: u64 = 1024;

/// A part of a region with the tag `index`. Sizes are in KiB.
fn part((pid, region, path): (u32, u64, &str), misses: u64, size: u64, resident: u64) -> RegionRow {
    RegionRow {
        pid,
        region: region.into(),
        path: path.as_bytes().into(),
        tag: Some(b"index".as_slice().into()),
        misses,
        size: (size * KIB).into(),
        resident: (resident * KIB).into(),
        ..RegionRow::default()
    }
}

/// The tag is in two files. A second process maps a piece of the first.
const WHOLE: (u32, u64, &str) = (7, 1, "/a");
const PIECE: (u32, u64, &str) = (8, 2, "/a");
const OTHER_FILE: (u32, u64, &str) = (7, 3, "/b");

struct TestRecording(Vec<Interval>);

impl TestRecording {
    /// Only what changed has a row, so the last interval has neither of the parts that count.
    fn new() -> Self {
        let mut recording = Self(Vec::new());
        let untagged = RegionRow { tag: None, ..part(WHOLE, 2, 100, 100) };
        recording.add([
            part(WHOLE, 30, 80, 20),
            untagged,
            part(PIECE, 4, 40, 12),
            part(OTHER_FILE, 10, 20, 16),
        ]);
        recording.add([part(WHOLE, 1, 80, 44)]);
        recording.add([part(PIECE, 3, 40, 32)]);
        recording
    }

    /// Each interval also has one unplaced miss.
    fn add(&mut self, rows: impl Into<Vec<RegionRow>>) {
        self.0.push(Interval {
            unix_millis: 100_000 + 1000 * self.0.len() as u64,
            pid: 7,
            rows: rows.into(),
            check: CheckRow { misses: 1, ..CheckRow::default() },
            ..Interval::default()
        });
    }

    fn log(&self) -> String {
        let mut log = (COLUMNS.join(",") + "\n").into_bytes();
        for interval in &self.0 {
            render::interval(interval, 1000, &mut log).unwrap();
        }
        String::from_utf8(log).unwrap()
    }

    fn file(&self) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.log()).unwrap();
        file
    }

    fn analysis(&self) -> Analysis {
        logs::read(&[self.file()], &ReadOptions { by: By::Tag, ..ReadOptions::default() }).unwrap()
    }

    fn report(&self) -> Value {
        let mut out = Vec::new();
        report::data::write_json(&mut out, &self.analysis(), None, <_>::default()).unwrap();
        serde_json::from_slice(&out).unwrap()
    }

    fn diff(&self) -> Value {
        let (analysis, mut out) = (self.analysis(), Vec::new());
        Diff::new(&analysis, &analysis, None).write_json(&mut out).unwrap();
        serde_json::from_slice(&out).unwrap()
    }

    fn page(&self) -> Value {
        let run = PageRun::read(&[self.file()], &ReadOptions::default()).unwrap();
        let page = HtmlPage::of_run(run, None).unwrap();
        let mut out = Vec::new();
        page.write(&mut out).unwrap();
        let html = String::from_utf8(out).unwrap();
        let (_, data) = html.split_once(r#"type="application/json">"#).unwrap();
        serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
    }

    /// The last point of the tag's curve: bytes resident and mapped.
    fn page_curve_end(&self) -> [u64; 2] {
        let page = self.page();
        let last = page_tag(&page)["levels"].as_array().unwrap().last().unwrap();
        [1, 2].map(|place| last[place].as_u64().unwrap())
    }

    /// The sum of a metric's series whose line has `label`.
    fn metric(&self, name: &str, label: &str) -> u64 {
        let mut table = SeriesTable::default();
        for interval in &self.0 {
            table.add(interval);
        }
        let text = table.page().text();
        let name = format!("faultmap_{name}");
        let lines = text.lines().filter(|line| line.starts_with(&name) && line.contains(label));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn metric_level(&self) -> [u64; 2] {
        ["resident_bytes", "mapped_bytes"].map(|name| self.metric(name, "index"))
    }

    fn summary(&self) -> Summary {
        let mut sums = RunningSums::new();
        for interval in &self.0 {
            sums.add(interval);
        }
        Summary::new(sums)
    }

    #[track_caller]
    fn assert_top_shows(&self, text: &str) {
        let screen = top::tests::tag_screen(self.log());
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
    }
}

fn page_tag(page: &Value) -> &Value {
    &page["listings"][1]["lines"][0]["sides"][0]
}

/// What a page adds up for a line.
fn page_misses(side: &Value) -> u64 {
    side["track"]["misses"].as_array().unwrap().iter().map(|cell| cell.as_u64().unwrap()).sum()
}

#[test]
fn all_views_count_the_same_misses() {
    let recording = TestRecording::new();
    let (report, diff, page) = (recording.report(), recording.diff(), recording.page());
    let summary = recording.summary();

    let of_tag = [
        report["rows"][0]["misses"].clone(),
        diff["rows"][0]["after"].clone(),
        json!(page_misses(page_tag(&page))),
        json!(recording.metric("misses_total", "index")),
        json!(summary.tag("index").unwrap().misses),
    ];
    assert_eq!(of_tag, [48; 5]);
    recording.assert_top_shows("\n3 48 ");

    let files = &page["listings"][0];
    let lines = files["lines"].as_array().unwrap().iter().chain([&files["unplaced"]]);
    let in_all = [
        report["total"]["misses"].clone(),
        diff["total"]["after"].clone(),
        json!(lines.map(|line| page_misses(&line["sides"][0])).sum::<u64>()),
        json!(recording.metric("misses_total", "")),
        json!(summary.misses),
    ];
    assert_eq!(in_all, [53; 5]);
    recording.assert_top_shows("53 misses in 3 s, 3 unplaced");
}

#[test]
fn all_views_count_each_file_of_a_tag_by_its_largest_region() {
    let recording = TestRecording::new();
    let expected = [(44 + 16) * KIB, (80 + 20) * KIB];
    let (report, page) = (recording.report(), recording.page());
    assert_eq!(["resident", "size"].map(|cell| report["rows"][0][cell].clone()), expected);
    let cells = ["mapped", "resident"].map(|title| page_tag(&page)["whole"][title][0].clone());
    assert_eq!(cells, ["100.0 KiB", "60%"]);
    assert_eq!(recording.page_curve_end(), expected);
    assert_eq!(recording.metric_level(), expected);
    recording.assert_top_shows(" 60% 100.0 KiB ");
}

#[test]
fn views_of_one_moment_leave_out_a_region_that_was_unmapped() {
    let mut recording = TestRecording::new();
    // The tag was dropped first, so the region's last row does not have it.
    recording.add([RegionRow { tag: None, ended: true, ..part(WHOLE, 0, 180, 144) }]);
    recording.add([part(OTHER_FILE, 0, 20, 16)]);
    let expected = [(32 + 16) * KIB, (40 + 20) * KIB];
    assert_eq!(recording.page_curve_end(), expected);
    assert_eq!(recording.metric_level(), expected);
    recording.assert_top_shows(" 80% 60.0 KiB ");

    // Once the recording is over, `top` speaks of all of it, as the report does.
    recording.0[4].notes.push(Note::new(NoteKey::End, "exit"));
    assert_eq!(recording.report()["rows"][0]["size"], 100 * KIB);
    recording.assert_top_shows(" 60% 100.0 KiB ");
}
