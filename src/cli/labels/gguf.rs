//! The tensors of a GGUF file: metadata, a list of tensors, and then their data.
//!
//! The crates that read this either come with a whole framework, or hold all metadata in memory.

use std::io::{Read, Seek};

use anyhow::{Context, bail, ensure};

use super::Contents;
use crate::observe::uncached::UncachedFile;

const DEFAULT_ALIGNMENT: u64 = 32;

/// The types of metadata that have no fixed size, and the one that the alignment has.
const STRING: u32 = 8;
const ARRAY: u32 = 9;
const UINT32: u32 = 4;

/// Past these, a file is damaged.
const MAX_NAME_BYTES: u64 = 1 << 16;
const MAX_TENSORS: u64 = 1 << 20;
const MAX_DIMENSIONS: u32 = 8;
const MAX_NESTING: u32 = 8;

/// How many values a block of a tensor's type holds, and in how many bytes.
fn block_of(tensor_type: u32) -> Option<(u64, u64)> {
    Some(match tensor_type {
        0 | 26 => (1, 4),      // F32, I32
        1 | 25 | 30 => (1, 2), // F16, I16, BF16
        24 => (1, 1),          // I8
        27 | 28 => (1, 8),     // I64, F64
        2 | 20 => (32, 18),    // Q4_0, IQ4_NL
        3 => (32, 20),         // Q4_1
        6 => (32, 22),         // Q5_0
        7 => (32, 24),         // Q5_1
        8 => (32, 34),         // Q8_0
        39 => (32, 17),        // MXFP4
        10 => (256, 84),       // Q2_K
        11 | 21 => (256, 110), // Q3_K, IQ3_S
        12 => (256, 144),      // Q4_K
        13 => (256, 176),      // Q5_K
        14 => (256, 210),      // Q6_K
        15 => (256, 292),      // Q8_K
        16 | 35 => (256, 66),  // IQ2_XXS, TQ2_0
        17 => (256, 74),       // IQ2_XS
        18 => (256, 98),       // IQ3_XXS
        19 => (256, 50),       // IQ1_S
        22 => (256, 82),       // IQ2_S
        23 => (256, 136),      // IQ4_XS
        29 => (256, 56),       // IQ1_M
        34 => (256, 54),       // TQ1_0
        _ => return None,
    })
}

struct Tensor {
    name: String,
    /// From the start of the data.
    offset: u64,
    /// `None` for a type that is newer than this program.
    length: Option<u64>,
}

pub(super) fn read(file: UncachedFile) -> anyhow::Result<Contents> {
    let (size, mut header) = (file.size(), GgufHeader(file));
    let (_magic, version) = (header.u32()?, header.u32()?);
    ensure!(version.swap_bytes() > 3, "it is big-endian, or has no version");
    ensure!((2..=3).contains(&version), "it has version {version}, and only 2 and 3 are known");
    let (tensor_count, key_count) = (header.u64()?, header.u64()?);
    ensure!(tensor_count <= MAX_TENSORS, "it is damaged: it claims {tensor_count} tensors");
    let alignment = header.alignment(key_count)?;
    let mut tensors = (0..tensor_count).map(|_| header.tensor()).collect::<Result<Vec<_>, _>>()?;
    let data_start = header.0.stream_position()?.next_multiple_of(alignment);

    tensors.sort_by_key(|tensor| tensor.offset);
    let (mut contents, mut next_start) = (Contents::default(), size);
    for Tensor { name, offset, length } in tensors.into_iter().rev() {
        let start = data_start.saturating_add(offset);
        contents.add(name, start, length.unwrap_or(next_start.saturating_sub(start)), size)?;
        next_start = start;
    }
    Ok(contents)
}

struct GgufHeader(UncachedFile);

impl GgufHeader {
    fn bytes<const N: usize>(&mut self) -> anyhow::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> anyhow::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> anyhow::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn name(&mut self) -> anyhow::Result<String> {
        let length = self.u64()?;
        ensure!((1..=MAX_NAME_BYTES).contains(&length), "it is damaged: a name has {length} bytes");
        let mut name = vec![0; length as usize];
        self.0.read_exact(&mut name)?;
        Ok(String::from_utf8_lossy(&name).into())
    }

    /// Goes through the metadata, of which nothing else matters here.
    fn alignment(&mut self, key_count: u64) -> anyhow::Result<u64> {
        let mut alignment = DEFAULT_ALIGNMENT;
        for _ in 0..key_count {
            match (&*self.name()?, self.u32()?) {
                ("general.alignment", UINT32) => alignment = self.u32()?.into(),
                (_, value_type) => self.skip(value_type, 1, 0)?,
            }
        }
        ensure!(alignment > 0, "it is damaged: its alignment is 0");
        Ok(alignment)
    }

    fn skip(&mut self, value_type: u32, count: u64, nesting: u32) -> anyhow::Result<()> {
        let width = match value_type {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING | ARRAY if nesting < MAX_NESTING => 0,
            _ => bail!("it is damaged: its metadata has a value of type {value_type}"),
        };
        let left = self.0.size().saturating_sub(self.0.stream_position()?);
        ensure!(count.saturating_mul(width.max(1)) <= left, "it is cut off in its metadata");
        if width > 0 {
            return Ok(self.0.seek_relative((count * width) as i64)?);
        }
        for _ in 0..count {
            // A string is an array of bytes.
            let (inner, length) = (if value_type == ARRAY { self.u32()? } else { 0 }, self.u64()?);
            self.skip(inner, length, nesting + 1)?;
        }
        Ok(())
    }

    fn tensor(&mut self) -> anyhow::Result<Tensor> {
        let (name, dimensions) = (self.name()?, self.u32()?);
        ensure!(
            dimensions <= MAX_DIMENSIONS,
            "it is damaged: {name:?} has {dimensions} dimensions"
        );
        let mut values = 1u64;
        for _ in 0..dimensions {
            values =
                values.checked_mul(self.u64()?).context("it is damaged: a tensor is too large")?;
        }
        let length =
            block_of(self.u32()?).map(|(each, bytes)| (values / each).saturating_mul(bytes));
        Ok(Tensor { name, offset: self.u64()?, length })
    }
}
