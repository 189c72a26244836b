//! Numbers texts in the order of their first use.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::types::Text;

#[derive(Default)]
pub(super) struct Interner {
    /// By hash, so that growing and dropping the map does not visit a million scattered texts.
    /// A text whose hash is taken has the next free key.
    indices: FxHashMap<u32, u32>,
    in_order: Vec<Text>,
}

impl Interner {
    pub fn into_texts(self) -> Vec<Text> {
        self.in_order
    }

    pub fn index(&mut self, text: &str) -> u32 {
        let mut key = FxBuildHasher.hash_one(text) as u32;
        loop {
            let index = *self.indices.entry(key).or_insert_with(|| {
                self.in_order.push(text.as_bytes().into());
                self.in_order.len() as u32 - 1
            });
            if *self.in_order[index as usize] == *text.as_bytes() {
                return index;
            }
            key = key.wrapping_add(1);
        }
    }
}
