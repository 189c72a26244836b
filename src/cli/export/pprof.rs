//! A profile in pprof's format: gzipped protocol buffers, with the field numbers of `profile.proto`.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::{Profile, Weight};

#[derive(Message)]
struct PprofDocument {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<PprofSample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<PprofMapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<PprofLocation>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<PprofFunction>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, repeated, tag = "13")]
    comment: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct PprofSample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<PprofLabel>,
}

#[derive(Message)]
struct PprofLabel {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct PprofMapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    /// Keeps pprof from looking for names in a binary that may have changed.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct PprofLocation {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<PprofLine>,
}

#[derive(Message)]
struct PprofLine {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

/// The string table, which starts with the empty string.
struct StringTable(FxHashMap<String, u64>);

impl StringTable {
    fn index(&mut self, text: &str) -> u64 {
        let next = self.0.len() as u64;
        *self.0.entry(text.into()).or_insert(next)
    }
}

/// Writes a profile. `remarks` become its comments.
pub fn write(out: impl Write, profile: &Profile, remarks: &[String]) -> io::Result<()> {
    let mut strings = StringTable([(String::new(), 0)].into_iter().collect());
    let mut document = PprofDocument::default();
    let (kind, unit) = match profile.weight {
        Weight::Misses => ("misses", "count"),
        Weight::Stall => ("stall", "nanoseconds"),
        Weight::Faults => ("faults", "count"),
    };
    document.sample_type.push(ValueType { kind: strings.index(kind), unit: strings.index(unit) });
    document.comment = remarks.iter().map(|remark| strings.index(remark)).collect();

    let (mut locations, mut mappings) = (FxHashMap::default(), FxHashMap::default());
    for (stack, value) in profile.stacks() {
        let ids = stack.frames.iter().map(|frame| {
            *locations.entry(frame).or_insert_with(|| {
                let filename = strings.index(&frame.library);
                let mapping_id = *mappings.entry(filename).or_insert_with(|| {
                    let id = document.mapping.len() as u64 + 1;
                    document.mapping.push(PprofMapping { id, filename, has_functions: true });
                    id
                });
                let id = document.location.len() as u64 + 1;
                document.function.push(PprofFunction { id, name: strings.index(&frame.label()) });
                document.location.push(PprofLocation {
                    id,
                    mapping_id,
                    line: vec![PprofLine { function_id: id }],
                });
                id
            })
        });
        let location_id = ids.collect();
        let label = [("thread", &stack.thread), ("path", &stack.path), ("tag", &stack.tag)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| PprofLabel { key: strings.index(key), text: strings.index(text) })
            .collect();
        document.sample.push(PprofSample { location_id, value: vec![value], label });
    }
    document.string_table = vec![String::new(); strings.0.len()];
    for (text, index) in strings.0 {
        document.string_table[index as usize] = text;
    }
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&document.encode_to_vec())?;
    gzip.finish().map(drop)
}
