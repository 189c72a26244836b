//! The column `stall_histogram`: durations in nanoseconds, as a compressed HdrHistogram in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};

/// An empty histogram that is precise to within 1%.
pub(crate) fn new() -> Histogram<u64> {
    Histogram::new(2).expect("2 is a valid precision")
}

/// Takes how many stalls took each time.
pub(crate) fn encode(stalls: impl Iterator<Item = (u64, u64)>) -> Option<String> {
    let (mut histogram, mut bytes) = (new(), Vec::new());
    for (time, count) in stalls {
        histogram.record_n(time, count).ok()?;
    }
    V2DeflateSerializer::new().serialize(&histogram, &mut bytes).ok()?;
    Some(STANDARD.encode(bytes))
}

/// `None` if the cell is damaged.
// Its frame of some 50 KiB would be probed for every row, even one without this cell.
#[inline(never)]
pub(crate) fn decode(cell: &str) -> Option<Histogram<u64>> {
    use std::io::Read;
    // The header sets how much is allocated, so it is checked first. It follows the outer one's 8 bytes.
    let (bytes, mut inner) = (STANDARD.decode(cell).ok()?, Vec::new());
    flate2::read::ZlibDecoder::new(bytes.get(8..)?).take(1 << 20).read_to_end(&mut inner).ok()?;
    let word = |at: usize| Some(u32::from_be_bytes(*inner.get(at..)?.first_chunk()?));
    if word(4)? as usize > inner.len() || word(12)? > 3 {
        return None;
    }
    hdrhistogram::serialization::Deserializer::new().deserialize(&mut inner.as_slice()).ok()
}
