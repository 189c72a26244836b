//! The metrics at the end of one interval, and their names.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::analysis::{Level, Sums, cgroup_name};
use crate::log::format::escape;
use crate::types::Text;

#[derive(Clone, Debug, Default)]
pub(crate) struct MetricsPage {
    pub pairs: Vec<PairFigures>,
    /// By the file that holds the limit.
    pub limit_hits: Vec<(Text, u64)>,
    pub recording: RecordingFigures,
}

impl MetricsPage {
    /// In the OpenMetrics text format.
    pub fn text(&self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("faultmap"), String::new());
        registry.register_collector(Box::new(self.clone()));
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

/// The series of one pair of path and tag.
#[derive(Clone, Debug)]
pub(crate) struct PairFigures {
    pub path: Text,
    pub tag: Option<Text>,
    pub cgroup: Option<Text>,
    pub sums: Sums,
    pub level: Option<Level>,
}

impl PairFigures {
    fn labels(&self) -> Vec<(&'static str, String)> {
        let tag = self.tag.as_deref().unwrap_or_default();
        let mut labels = vec![("path", escape(&self.path).into()), ("tag", escape(tag).into())];
        if let Some(cgroup) = self.cgroup.as_deref().map(escape) {
            let name = cgroup_name(&cgroup).unwrap_or_else(|| cgroup.to_string());
            labels.extend([("cgroup", cgroup.into()), ("name", name)]);
        }
        labels
    }
}

/// The metrics that have no labels, and what decides which families are served.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecordingFigures {
    pub misses: u64,
    pub read_bytes: u64,
    pub lost: u64,
    pub is_estimated: bool,
    pub has_stalls: bool,
    pub has_populate_calls: bool,
}

type MetricFamily = (&'static str, &'static str, fn(&PairFigures) -> Option<u64>);

const COUNTERS: [MetricFamily; 4] = [
    ("misses", "Major faults", |line| Some(line.sums.misses)),
    ("loaded_bytes", "Bytes that came into memory, estimated while pages come and go", |line| {
        line.sums.loaded.sum.or(Some(0))
    }),
    ("evicted_bytes", "Bytes that left memory", |line| line.sums.evicted.or(Some(0))),
    ("repeat_misses", "A lower bound of the misses on pages that had been in memory", |line| {
        line.sums.repeat_misses.or(Some(0))
    }),
];

/// In nanoseconds. Together they are the time lost.
const TIMES: [MetricFamily; 2] = [
    ("stall_seconds", "Time in misses, and in minor faults that slept", |line| {
        line.sums.stall?.as_nanos().try_into().ok()
    }),
    ("populate_seconds", "Time in calls that load files, such as mlock", |line| {
        line.sums.populate?.as_nanos().try_into().ok()
    }),
];

const GAUGES: [MetricFamily; 2] = [
    ("resident_bytes", "Bytes in memory, of the tag or else of the whole file", |line| {
        line.level.map(|level| level.resident)
    }),
    ("mapped_bytes", "Bytes mapped, of the tag or else of the whole file", |line| {
        line.level.map(|level| level.mapped)
    }),
];

impl Collector for MetricsPage {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let lines: Vec<_> = self.pairs.iter().map(|pair| (pair.labels(), pair)).collect();
        let recording = self.recording;
        let counters = COUNTERS
            .iter()
            .filter(|(name, ..)| !(recording.is_estimated && *name == "repeat_misses"));
        for (kind, (name, help, pick)) in counters
            .map(|family| (MetricType::Counter, family))
            .chain(GAUGES.iter().map(|family| (MetricType::Gauge, family)))
        {
            let mut family = page.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in
                lines.iter().filter_map(|(labels, line)| Some((labels, pick(line)?)))
            {
                match kind {
                    MetricType::Gauge => family.encode_family(labels)?.encode_gauge(&value)?,
                    _ => family
                        .encode_family(labels)?
                        .encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                }
            }
        }
        let measured = [recording.has_stalls, recording.has_populate_calls];
        for ((name, help, pick), _) in TIMES.iter().zip(measured).filter(|(_, is_so)| *is_so) {
            let mut family = page.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, line) in &lines {
                let nanos = pick(line).unwrap_or(0);
                family
                    .encode_family(labels)?
                    .encode_counter::<NoLabelSet, _, u64>(&(nanos as f64 / 1e9), None)?;
            }
        }
        let help = "Times that a cgroup of the process that missed most reached this memory limit";
        let mut family = page.encode_descriptor("limit_hits", help, None, MetricType::Counter)?;
        for (file, hits) in &self.limit_hits {
            let labels = [("limit", escape(file).into_owned())];
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(hits, None)?;
        }
        for (name, help, value) in [
            ("recording_misses", "All major faults of the recording", recording.misses),
            ("read_bytes", "Bytes read from storage, by task accounting", recording.read_bytes),
            ("lost_records", "Records that a full ring dropped", recording.lost),
        ] {
            page.encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
        let help = "1 if there is no perf, so that misses per path are estimates";
        page.encode_descriptor("estimated", help, None, MetricType::Gauge)?
            .encode_gauge(&i64::from(recording.is_estimated))
    }
}
