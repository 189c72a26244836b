//! One page of a table or an index, and the records in it. Whatever does not fit the format is `None`.

/// From 1. There is no page 0.
pub(super) type PageNumber = u32;

/// The file's own header comes before that of its first page.
const FILE_HEADER: usize = 100;

/// A page's first byte.
const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

#[derive(Default)]
pub(super) struct Links {
    pub children: Vec<PageNumber>,
    /// The first page of each row that goes on elsewhere, and how many it has there.
    pub overflows: Vec<(PageNumber, usize)>,
}

impl Links {
    pub fn is_empty(&self) -> bool {
        self.children.is_empty() && self.overflows.is_empty()
    }
}

/// A row of a table, or an entry of an index.
#[derive(Default)]
pub(super) struct Payload<'a> {
    pub local: &'a [u8],
    /// Where the rest begins, and its length.
    pub rest: Option<(PageNumber, usize)>,
}

pub(super) struct BtreePage<'a> {
    /// Without the bytes that the database keeps free at each page's end.
    bytes: &'a [u8],
    header: usize,
    kind: u8,
}

impl<'a> BtreePage<'a> {
    pub fn new(bytes: &'a [u8], number: PageNumber, usable: usize) -> Option<Self> {
        let header = if number == 1 { FILE_HEADER } else { 0 };
        let kind = *bytes.get(header)?;
        let is_known = [INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF].contains(&kind);
        is_known.then_some(Self { bytes: bytes.get(..usable)?, header, kind })
    }

    fn is_interior(&self) -> bool {
        matches!(self.kind, INDEX_INTERIOR | TABLE_INTERIOR)
    }

    pub fn links(&self) -> Option<Links> {
        let mut links = Links::default();
        for cell in self.cells()? {
            let cell = cell?;
            if self.is_interior() {
                links.children.push(u32_at(cell, 0)?);
            }
            if let Some((first, length)) = self.payload(cell)?.rest {
                links.overflows.push((first, length.div_ceil(self.bytes.len() - 4)));
            }
        }
        if self.is_interior() {
            links.children.push(u32_at(self.bytes, self.header + 8)?);
        }
        Some(links)
    }

    /// Only the leaves of a table have any.
    pub fn rows(&self) -> Option<Vec<Payload<'a>>> {
        let cells = self.cells()?.filter(|_| self.kind == TABLE_LEAF);
        cells.map(|cell| self.payload(cell?)).collect()
    }

    /// Each from its start to the page's end.
    fn cells(&self) -> Option<impl Iterator<Item = Option<&'a [u8]>>> {
        let count = u16::from_be_bytes(*self.bytes.get(self.header + 3..)?.first_chunk()?);
        let list = self.bytes.get(self.header + if self.is_interior() { 12 } else { 8 }..)?;
        let (starts, bytes) = (list.as_chunks().0.get(..count.into())?, self.bytes);
        Some(starts.iter().map(move |start| bytes.get(u16::from_be_bytes(*start).into()..)))
    }

    fn payload(&self, cell: &'a [u8]) -> Option<Payload<'a>> {
        if self.kind == TABLE_INTERIOR {
            return Some(Payload::default());
        }
        let mut cell = cell.get(if self.is_interior() { 4 } else { 0 }..)?;
        let (length, usable) = (usize::try_from(varint(&mut cell)?).ok()?, self.bytes.len());
        let mut most_local = (usable - 12) * 64 / 255 - 23;
        if self.kind == TABLE_LEAF {
            let _row_id = varint(&mut cell)?;
            most_local = usable - 35;
        }
        if length <= most_local {
            return Some(Payload { local: cell.get(..length)?, rest: None });
        }
        // As much stays as leaves the last of the other pages full, if that fits.
        let least_local = (usable - 12) * 32 / 255 - 23;
        let filling = least_local + (length - least_local) % (usable - 4);
        let local = if filling <= most_local { filling } else { least_local };
        Some(Payload {
            local: cell.get(..local)?,
            rest: Some((u32_at(cell, local)?, length - local)),
        })
    }
}

pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Seven bits a byte, the highest first, but all eight of a ninth.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}

/// The bytes of a record's first `N` values. The numbers 0 and 1 have none.
pub(super) fn first_values<const N: usize>(record: &[u8]) -> Option<[&[u8]; N]> {
    let mut types = record;
    let mut data = record.get(varint(&mut types)?.try_into().ok()?..)?;
    let mut values = [data; N];
    for value in &mut values {
        let length = match varint(&mut types)? {
            width @ 0..=4 => width,
            5 => 6,
            6 | 7 => 8,
            8..=11 => 0,
            text_or_blob => (text_or_blob - 12) / 2,
        };
        *value = data.split_off(..usize::try_from(length).ok()?)?;
    }
    Some(values)
}
