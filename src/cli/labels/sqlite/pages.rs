//! A database's pages as of its latest commit, and the entries of its schema.

use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::btree::{self, BtreePage, PageNumber, u32_at};
use super::wal::Wal;
use crate::cli::labels::open;
use crate::observe::uncached::UncachedFile;

/// The format's own limit.
const LEAST_USABLE: usize = 480;

/// An entry of the schema has its name and its root before its SQL, which can be far longer.
const ENTRY_START: usize = 1 << 16;

pub(super) struct DatabasePages {
    file: UncachedFile,
    wal: Option<Wal>,
    /// The latest that was read.
    page: Vec<u8>,
    usable_size: usize,
    count: PageNumber,
    encoding: &'static Encoding,
}

impl DatabasePages {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (mut file, mut size) = (open(path)?, [0; 2]);
        file.read_exact_at(&mut size, 16)?;
        let size = match u16::from_be_bytes(size) {
            1 => 1 << 16,
            size => usize::from(size),
        };
        ensure!(
            size >= 512 && size.is_power_of_two(),
            "it is damaged: its pages have {size} bytes"
        );
        let wal = Wal::beside(path, size).context("its WAL cannot be read")?;
        let count = (file.size() / size as u64).try_into().context("it has too many pages")?;
        let mut pages =
            Self { file, wal, page: vec![0; size], usable_size: 0, count, encoding: UTF_8 };

        let header = pages.read(1)?;
        let [changes, stated_count, encoding, stated_at] =
            [24, 28, 56, 92].map(|at| u32_at(header, at));
        pages.usable_size = size - usize::from(header[20]);
        ensure!(pages.usable_size >= LEAST_USABLE, "it is damaged: its pages have no room");
        pages.encoding = match encoding {
            Some(2) => UTF_16LE,
            Some(3) => UTF_16BE,
            _ => UTF_8,
        };
        // Versions before 3.7 do not keep the count up to date.
        let stated_count = stated_count.filter(|count| *count > 0 && changes == stated_at);
        pages.count = pages.wal.as_ref().map(Wal::page_count).or(stated_count).unwrap_or(count);
        let most = u64::from(count) + pages.wal.as_ref().map_or(0, Wal::frames);
        ensure!(
            pages.wal.is_some() || pages.count <= count,
            "it is cut off after {count} of {} pages",
            pages.count
        );
        ensure!(
            u64::from(pages.count) <= 2 * most + 1,
            "it is cut off, or the WAL is another database's"
        );
        Ok(pages)
    }

    pub fn size(&self) -> usize {
        self.page.len()
    }

    pub fn usable_size(&self) -> usize {
        self.usable_size
    }

    pub fn count(&self) -> PageNumber {
        self.count
    }

    pub fn read(&mut self, number: PageNumber) -> anyhow::Result<&[u8]> {
        let offset = u64::from(number.saturating_sub(1)) * self.page.len() as u64;
        match &mut self.wal {
            Some(wal) if wal.has(number) => wal.read(number, &mut self.page)?,
            // A page that was freed as soon as it was added is written nowhere.
            Some(_) if offset >= self.file.size() => self.page.fill(0),
            _ => self.file.read_exact_at(&mut self.page, offset)?,
        }
        Ok(&self.page)
    }

    /// The name and the root of each table and index on this page of the schema.
    pub fn schema_entries(
        &mut self,
        number: PageNumber,
    ) -> anyhow::Result<Vec<(String, PageNumber)>> {
        let damaged = || format!("it is damaged: page {number} of its schema cannot be read");
        let (bytes, mut entries) = (self.read(number)?.to_vec(), Vec::new());
        let rows = BtreePage::new(&bytes, number, self.usable_size).and_then(|page| page.rows());
        for row in rows.with_context(damaged)? {
            let mut record = row.local.to_vec();
            let (mut next, rest) = row.rest.unwrap_or_default();
            while record.len() < (row.local.len() + rest).min(ENTRY_START) {
                let usable = self.usable_size;
                let page = self.read(next)?;
                next = u32_at(page, 0).with_context(damaged)?;
                record.extend(&page[4..usable]);
            }
            let [_kind, name, _table, root] = btree::first_values(&record).with_context(damaged)?;
            // Views, triggers and virtual tables have no pages.
            if let root @ 1.. = root.iter().fold(0, |root: u32, byte| root << 8 | u32::from(*byte))
            {
                entries.push((self.encoding.decode_without_bom_handling(name).0.into(), root));
            }
        }
        Ok(entries)
    }
}
