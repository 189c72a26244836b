//! From a log's bytes to cells, and from cells to values.
//!
//! Everything about encoding, separators and the spelling of numbers is here, and nowhere else.

use std::io::{self, Read};
use std::time::Duration;

use csv::ByteRecord;

use super::Error;
use super::format::unguard;

const BUFFER_BYTES: usize = 64 << 10;

/// What [`Records::advance`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Whole,
    /// The input ended before the record's line did, so even its last cell may be incomplete.
    CutOff,
    End,
}

/// Splits input into records, one at a time, in one reused buffer.
pub(super) struct Records {
    csv: csv::Reader<Metered>,
    record: ByteRecord,
}

impl Records {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        let csv = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(BUFFER_BYTES)
            .from_reader(Metered { input, allowance: 0, refused: false, at_end: false });
        Self { csv, record: ByteRecord::new() }
    }

    /// Moves to the next record, and gives up once `limit` more bytes have not ended it.
    pub fn advance(&mut self, limit: usize) -> Result<Found, Error> {
        self.csv.get_mut().allowance = limit;
        let result = self.csv.read_byte_record(&mut self.record);
        let input = self.csv.get_ref();
        match result {
            // The parser asks for more input only while a record is unfinished.
            Ok(true) if input.at_end => Ok(Found::CutOff),
            Ok(true) => Ok(Found::Whole),
            Ok(false) => Ok(Found::End),
            Err(_) if input.refused => Err(Error::RowTooLong { line: self.line(), limit }),
            Err(error) => Err(Error::Io(match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })),
        }
    }

    pub fn cells(&self) -> &ByteRecord {
        &self.record
    }

    /// The line on which the current record starts.
    pub fn line(&self) -> u64 {
        self.record.position().map_or(1, csv::Position::line)
    }
}

/// Input that remembers its end, and stops the parser from buffering an endless record.
struct Metered {
    input: Box<dyn Read + Send>,
    allowance: usize,
    refused: bool,
    at_end: bool,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance == 0 {
            self.refused = true;
            return Err(io::ErrorKind::InvalidData.into());
        }
        let count = loop {
            match self.input.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        self.allowance = self.allowance.saturating_sub(count);
        self.at_end = count == 0;
        Ok(count)
    }
}

pub(super) fn text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell).ok().map(unguard)
}

pub(super) fn number(cell: &[u8]) -> Option<u64> {
    if cell.is_empty() {
        return None;
    }
    cell.iter().try_fold(0u64, |sum, &byte| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}

pub(super) fn address(cell: &[u8]) -> Option<u64> {
    match cell.strip_prefix(b"0x") {
        Some(digits) => u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok(),
        None => number(cell),
    }
}

/// Decimal seconds, exact to the nanosecond.
pub(crate) fn seconds(cell: &[u8]) -> Option<Duration> {
    let Some(point) = cell.iter().position(|&byte| byte == b'.') else {
        return number(cell).map(Duration::from_secs);
    };
    let decimals = &cell[point + 1..];
    let scale = 10u64.pow(9usize.checked_sub(decimals.len())? as u32);
    Some(Duration::new(number(&cell[..point])?, (number(decimals)? * scale) as u32))
}
