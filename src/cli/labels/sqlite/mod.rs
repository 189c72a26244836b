//! Which table or index each page of an SQLite database belongs to, as its `dbstat` would say.
//!
//! SQLite's own library cannot be used on a live database. It would keep writers out for as long as it
//! reads, and leave files beside it; or else, told that the database never changes, ignore its WAL.

mod btree;
mod pages;
mod wal;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
use rustc_hash::FxHashMap;

use self::btree::{BtreePage, PageNumber};
use self::pages::DatabasePages;
use super::Contents;

/// No lock is taken, so a writer can change the pages while they are read.
const ATTEMPTS: usize = 3;
const NO_OWNER: u32 = u32::MAX;

pub(super) fn read(path: &Path) -> anyhow::Result<Contents> {
    let version = || {
        let found = path.metadata()?;
        anyhow::Ok((found.ctime(), found.ctime_nsec(), found.len(), wal::header_beside(path)))
    };
    let mut outcome = Err(anyhow::anyhow!("it has not been read"));
    for _ in 0..ATTEMPTS {
        let before = version()?;
        let attempt = read_once(path);
        if version()? == before {
            return attempt;
        }
        outcome = attempt.or(outcome);
    }
    let contents =
        outcome.ok().context("it keeps changing as it is read; try when it is less busy")?;
    let warning = "it was written as it was read, so some pages may have another owner by now";
    Ok(Contents { warning: Some(warning), ..contents })
}

fn read_once(path: &Path) -> anyhow::Result<Contents> {
    let mut pages = DatabasePages::open(path)?;
    let mut links = PageLinks::read(&mut pages)?;
    let mut contents = Contents { names: vec!["sqlite_schema".into()], ..Contents::default() };
    for number in links.claim(1, 0)? {
        for (name, root) in pages.schema_entries(number)? {
            links
                .claim(root, contents.names.len() as u32)
                .with_context(|| format!("in {name:?}"))?;
            contents.names.push(name);
        }
    }
    let mut start = 0;
    for run in links.owners[1..].chunk_by(|one, next| one == next) {
        let end = start + (run.len() * pages.size()) as u64;
        if run[0] != NO_OWNER {
            contents.ranges.push((start..end, run[0] as usize));
        }
        start = end;
    }
    Ok(contents)
}

/// What every page points to. They are read in one pass, in the file's order, which a disk is quickest
/// at. Only a walk from the roots then shows what kind each page is.
struct PageLinks {
    /// By page number: the next page, should it be one that a long row overflows to.
    next: Vec<PageNumber>,
    /// Of those that look like a page of a tree, and have any links.
    trees: FxHashMap<PageNumber, btree::Links>,
    is_tree: Vec<bool>,
    owners: Vec<u32>,
}

impl PageLinks {
    fn read(pages: &mut DatabasePages) -> anyhow::Result<Self> {
        let (mut next, mut is_tree, mut trees) = (vec![0], vec![false], FxHashMap::default());
        let usable = pages.usable_size();
        for number in 1..=pages.count() {
            let bytes = pages.read(number)?;
            next.push(btree::u32_at(bytes, 0).unwrap_or(0));
            let links = BtreePage::new(bytes, number, usable).and_then(|page| page.links());
            is_tree.push(links.is_some());
            trees.extend(links.filter(|links| !links.is_empty()).map(|links| (number, links)));
        }
        Ok(Self { owners: vec![NO_OWNER; next.len()], next, trees, is_tree })
    }

    /// Gives a tree's pages to `owner`. Returns them, without those that rows overflow to.
    fn claim(&mut self, root: PageNumber, owner: u32) -> anyhow::Result<Vec<PageNumber>> {
        let (mut found, mut done) = (vec![root], 0);
        while let Some(&number) = found.get(done) {
            self.take(number, owner)?;
            ensure!(
                self.is_tree[number as usize],
                "it is damaged: page {number} is not one of a tree"
            );
            let links = self.trees.remove(&number).unwrap_or_default();
            found.extend(links.children);
            for (mut page, count) in links.overflows {
                for _ in 0..count {
                    self.take(page, owner)?;
                    page = self.next[page as usize];
                }
            }
            done += 1;
        }
        Ok(found)
    }

    fn take(&mut self, number: PageNumber, owner: u32) -> anyhow::Result<()> {
        let place = self.owners.get_mut(number as usize).filter(|_| number > 0);
        let place = place.with_context(|| format!("it is damaged: it has no page {number}"))?;
        ensure!(*place == NO_OWNER, "it is damaged: page {number} is used twice");
        *place = owner;
        Ok(())
    }
}
