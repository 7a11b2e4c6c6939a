//! A run: one immutable cache file that indexes a range of records.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::block::BLOCK_BYTES;
use super::table::{Item, Table};
use crate::Result;
use crate::base::disk::{Disk, File, Open, unless_missing};
use crate::base::hash::Hash;
use crate::format::{Reader, Seal, Tip, frame};

/// The checksum's salt. Change it with the layout, and older files are rebuilt.
const LAYOUT: u32 = 5;
const SUFFIX: &str = ".run";
const FOOTER_BYTES_MAX: u64 = 64 << 20;

/// The end of a sealed batch, from which reading can resume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    pub tip: Tip,
    pub seal: Seal,
    pub segment: u64,
    pub salt: u32,
    pub offset: u64,
    /// Whether a counted record has come since the last root record.
    pub is_unrooted: bool,
}

/// The content of a run, in memory.
#[derive(Default)]
pub struct Items {
    pub blocks: Vec<Item<BLOCK_BYTES>>,
    pub nodes: Vec<Item<32>>,
    pub keys: Vec<Item<8>>,
    /// The topic of each counted record, by its index.
    pub topics: Vec<Item<32>>,
}

impl Items {
    pub fn bytes(&self) -> u64 {
        let hashes = size_of_val(&self.nodes[..]) + size_of_val(&self.topics[..]);
        (size_of_val(&self.blocks[..]) + hashes + size_of_val(&self.keys[..])) as u64
    }
}

pub struct Run {
    pub first: u64,
    /// The chain hash before `first`. It keeps the runs of two histories from being joined.
    pub start_chain_hash: Hash,
    pub end: Bookmark,
    /// Of its items in memory.
    pub bytes: u64,
    file: Arc<dyn File>,
    salt: u32,
    pub blocks: Table<BLOCK_BYTES>,
    pub nodes: Table<32>,
    pub keys: Table<8>,
    pub topics: Table<32>,
}

impl Run {
    pub fn name(span: &Range<u64>) -> String {
        format!("{}-{}{SUFFIX}", span.start, span.end)
    }

    pub fn parse_name(name: &str) -> Option<Range<u64>> {
        let (first, end) = name.strip_suffix(SUFFIX)?.split_once('-')?;
        Some(first.parse().ok()?..end.parse().ok()?).filter(|span| !span.is_empty())
    }

    pub fn span(&self) -> Range<u64> {
        self.first..self.end.tip.size()
    }

    pub fn encode(
        mut items: Items,
        first: u64,
        start_chain_hash: &Hash,
        end: &Bookmark,
        salt: u32,
    ) -> Vec<u8> {
        items.blocks.sort();
        items.nodes.sort();
        items.keys.sort_by_key(|&(key, index)| (key, u64::from_be_bytes(index)));
        items.topics.sort();
        let mut file = Vec::with_capacity(items.bytes() as usize + 4096);
        let mut footer = [&salt.to_be_bytes()[..], &first.to_be_bytes(), start_chain_hash].concat();
        end.tip.write(&mut footer);
        end.seal.write(&mut footer);
        footer.extend_from_slice(&end.segment.to_be_bytes());
        footer.extend_from_slice(&end.salt.to_be_bytes());
        footer.extend_from_slice(&end.offset.to_be_bytes());
        footer.push(end.is_unrooted.into());
        footer.extend_from_slice(&items.bytes().to_be_bytes());
        Table::write(&items.blocks, salt, &mut file, &mut footer);
        Table::write(&items.nodes, salt, &mut file, &mut footer);
        Table::write(&items.keys, salt, &mut file, &mut footer);
        Table::write(&items.topics, salt, &mut file, &mut footer);
        frame::close(LAYOUT, 0, &mut footer);
        file.extend_from_slice(&footer);
        file.extend_from_slice(&(footer.len() as u64).to_be_bytes());
        file
    }

    /// `None` means that the file is missing or garbled.
    pub fn open(disk: &dyn Disk, dir: &Path, span: &Range<u64>) -> Result<Option<Self>> {
        let opened = disk.open(&dir.join(Self::name(span)), Open::Read);
        let Some(file) = unless_missing(opened)? else { return Ok(None) };
        let (bytes, mut length) = (file.size()?, [0; 8]);
        file.read_up_to(&mut length, bytes.saturating_sub(8))?;
        let length = u64::from_be_bytes(length);
        if length > FOOTER_BYTES_MAX || length + 8 > bytes {
            return Ok(None);
        }
        let mut footer = vec![0; length as usize];
        file.read_up_to(&mut footer, bytes - 8 - length)?;
        Ok(Self::parse(&footer, file).filter(|run| run.span() == *span))
    }

    fn parse(footer: &[u8], file: Arc<dyn File>) -> Option<Self> {
        let reader = &mut Reader::new(frame::checked(LAYOUT, footer)?);
        Some(Self {
            salt: reader.u32()?,
            first: reader.u64()?,
            start_chain_hash: reader.array()?,
            end: Bookmark {
                tip: Tip::parse(reader)?,
                seal: Seal::parse(reader)?,
                segment: reader.u64()?,
                salt: reader.u32()?,
                offset: reader.u64()?,
                is_unrooted: reader.u8()? != 0,
            },
            bytes: reader.u64()?,
            blocks: Table::parse(reader)?,
            nodes: Table::parse(reader)?,
            keys: Table::parse(reader)?,
            topics: Table::parse(reader)?,
            file,
        })
    }

    pub fn scan<const N: usize>(
        &self,
        table: &Table<N>,
        keys: Range<u64>,
        visit: impl FnMut(u64, &[u8; N]) -> bool,
    ) -> Result<()> {
        table.scan(&*self.file, self.salt, keys, visit)
    }

    pub fn read_into(&self, items: &mut Items) -> Result<()> {
        self.read_table(&self.blocks, &mut items.blocks)?;
        self.read_table(&self.nodes, &mut items.nodes)?;
        self.read_table(&self.topics, &mut items.topics)?;
        self.read_table(&self.keys, &mut items.keys)
    }

    fn read_table<const N: usize>(&self, table: &Table<N>, items: &mut Vec<Item<N>>) -> Result<()> {
        self.scan(table, 0..u64::MAX, |key, value| {
            items.push((key, *value));
            true
        })
    }
}
