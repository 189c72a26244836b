//! Reading a trace, a block at a time.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::DeflateDecoder;

use super::decoder::Decoder;
use super::format::{BLOCK_HEAD, MAX_BLOCK, SIGNATURE, VERSION, checksum};
use super::{Fault, Header, Losses};

/// Why a trace could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error("it is no faultmap trace; record one with --trace FILE")]
    NotATrace,
    /// A later faultmap wrote it.
    #[error("it is a trace of format {0}, and this faultmap reads format 1; use a newer one")]
    Version(u8),
    /// Not even the first block is whole.
    #[error("the trace stops before the recording began; record it again")]
    Empty,
    /// The block at this offset is not as it was written.
    #[error("the trace is damaged at byte {0}; `head -c {0}` keeps the part before that")]
    Damaged(u64),
}

/// A trace's faults, in the order that they were placed in: by time, but for a few that came late.
/// Nothing follows an error.
pub struct Reader<R = std::fs::File> {
    input: R,
    decoder: Decoder,
    /// Where the current block starts, and how much has been read.
    block_at: u64,
    position: u64,
    is_done: bool,
}

impl Reader {
    /// Opens a trace and reads its header. Errors do not name the path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(std::fs::File::open(path)?)
    }
}

impl<R: Read> Reader<R> {
    /// Reads a trace's header.
    pub fn new(input: R) -> Result<Self, Error> {
        let decoder = Decoder::default();
        let mut reader = Self { input, decoder, block_at: 0, position: 0, is_done: false };
        match reader.read(SIGNATURE.len() + 1)?.strip_prefix(SIGNATURE) {
            Some([VERSION]) => {}
            Some(&[version]) => return Err(Error::Version(version)),
            _ => return Err(Error::NotATrace),
        }
        if reader.load_block()? { Ok(reader) } else { Err(Error::Empty) }
    }

    /// What was recorded.
    pub fn header(&self) -> &Header {
        &self.decoder.header
    }

    /// What was lost up to here. Ask after the last fault.
    pub fn losses(&self) -> Losses {
        self.decoder.losses
    }

    /// Whether the trace stops before the recording's end. Ask after the last fault.
    pub fn is_cut_off(&self) -> bool {
        !self.decoder.has_ended
    }

    /// Less only at the end of the input. Memory grows with what is there, not with what is claimed.
    fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.position += self.input.by_ref().take(length as u64).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }

    /// False if no whole block is left.
    fn load_block(&mut self) -> Result<bool, Error> {
        self.block_at = self.position;
        let damaged = Error::Damaged(self.block_at);
        let head = self.read(BLOCK_HEAD)?;
        let &[stored_length, length, sum] = head.as_chunks().0 else { return Ok(false) };
        let [stored_length, length] = [stored_length, length].map(u32::from_le_bytes);
        if stored_length.max(length) as usize > MAX_BLOCK {
            return Err(damaged);
        }
        let stored = self.read(stored_length as usize)?;
        if checksum(&head[..8], &stored) != u32::from_le_bytes(sum) {
            // A crash can leave the last block short, or zeros from anywhere in it on.
            let is_torn = stored.len() < stored_length as usize || self.only_zeros_follow()?;
            return if is_torn { Ok(false) } else { Err(damaged) };
        }
        let mut block = Vec::new();
        let inflated = DeflateDecoder::new(&*stored).take(length.into()).read_to_end(&mut block);
        let whole = inflated.ok().filter(|inflated| *inflated == length as usize);
        whole.and_then(|_| self.decoder.load(&block)).map(|()| true).ok_or(damaged)
    }

    fn only_zeros_follow(&mut self) -> io::Result<bool> {
        Ok(self.read(1 << 20)?.iter().all(|byte| *byte == 0))
    }

    fn next_fault(&mut self) -> Result<Option<Fault>, Error> {
        while self.decoder.left == 0 {
            if self.decoder.has_ended || !self.load_block()? {
                return Ok(None);
            }
        }
        self.decoder.fault().map(Some).ok_or(Error::Damaged(self.block_at))
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Fault, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.is_done { None } else { self.next_fault().transpose() };
        self.is_done = !matches!(next, Some(Ok(_)));
        next
    }
}
