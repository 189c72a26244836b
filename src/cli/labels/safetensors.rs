//! The tensors of a safetensors file: a length, that much JSON, and then the data.
//!
//! The format's own crate wants the whole file in memory, and refuses a type that is newer than itself.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::Contents;
use crate::observe::uncached::UncachedFile;

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

pub(super) fn read(mut file: UncachedFile) -> anyhow::Result<Contents> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, "its header is longer than the format allows");
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    let mut tensors: BTreeMap<String, Value> =
        serde_json::from_slice(&header).context("its header is damaged")?;
    tensors.remove("__metadata__");

    let mut contents = Contents::default();
    for (name, tensor) in tensors {
        let [start, end] = [0, 1].map(|place| tensor["data_offsets"][place].as_u64());
        let (start, end) = (start.zip(end).filter(|(start, end)| start <= end))
            .with_context(|| format!("its header does not say where {name:?} is"))?;
        contents.add(name, start.saturating_add(8 + length), end - start, file.size())?;
    }
    Ok(contents)
}
