//! Chooses the counted records that a bundle shows, and proves that no other bears on it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{MapPart, needs};
use crate::base::note::encode_base64;
use crate::engine::view::View;
use crate::format::record::body::Body;
use crate::format::record::{Kind, Topic, Topics};
use crate::{Error, Result};

/// What the actions after one root record need. Before the first root, that is every counted record.
#[derive(Default)]
struct Stretch {
    /// The last of those actions, or the checkpoint's size.
    end: u64,
    topics: BTreeSet<Topic>,
}

pub struct Chooser {
    counted: Vec<(u64, Topic)>,
    roots: Vec<u64>,
    stretches: BTreeMap<Option<u64>, Stretch>,
    size: u64,
}

impl Chooser {
    pub fn new(view: &View, size: u64) -> Result<Self> {
        let (counted, roots) = (view.counted_records()?, view.indexes_of(Kind::ROOT)?);
        Ok(Self { counted, roots, stretches: BTreeMap::new(), size })
    }

    /// The records of these topics must be whole below `index`.
    pub fn require(&mut self, index: u64, topics: Vec<Topic>) {
        let root = self.roots[..self.roots.partition_point(|&root| root < index)].last().copied();
        let stretch = self.stretches.entry(root).or_default();
        stretch.end = stretch.end.max(index);
        stretch.topics.extend(topics);
    }

    fn counted_below(&self, index: u64) -> &[(u64, Topic)] {
        &self.counted[..self.counted.partition_point(|it| it.0 < index)]
    }

    /// Adds to `shown` all that is required, and all that those records require in turn.
    pub fn choose(&mut self, view: &mut View, shown: &mut BTreeSet<u64>) -> Result<()> {
        self.require(self.size, Vec::new());
        for (&root, Stretch { end, topics }) in &self.stretches {
            let skipped = self.counted_below(root.unwrap_or(0)).len();
            shown.extend(self.counted_below(*end)[skipped..].iter().map(|it| it.0).chain(root));
            if let Some(root) = root.filter(|_| topics.contains(&Topic::POLICY_IN_FORCE)) {
                shown.extend(view.authority().policy_index_at(root));
            }
        }
        let mut unread: Vec<_> = shown.range(..self.size).copied().collect();
        while !unread.is_empty() {
            for index in std::mem::take(&mut unread) {
                let raw = view.raw_record(index)?;
                if !raw.kind.is_disposable() {
                    self.require(self.size, needs::beside_record(&raw.parse()?));
                }
            }
            let needed = self.stretches.iter().flat_map(|(root, stretch)| {
                stretch.topics.iter().map(move |&topic| (topic, root.unwrap_or(0)))
            });
            let whole_to: HashMap<_, _> = needed.collect();
            let due =
                self.counted.iter().filter(|it| whole_to.get(&it.1).is_some_and(|&end| it.0 < end));
            unread.extend(due.map(|it| it.0).filter(|&index| shown.insert(index)));
        }
        Ok(())
    }

    /// The part of the map at each root that was needed.
    pub fn prove(&self, view: &mut View) -> Result<Vec<MapPart>> {
        let (mut map, mut added, mut parts) = (Topics::default(), 0, Vec::new());
        for (root, stretch) in &self.stretches {
            let Some(index) = *root else { continue };
            let counted = self.counted_below(index);
            map.add_all(&counted[std::mem::replace(&mut added, counted.len())..]);
            if view.raw_record(index)?.parse()? != Body::from(map.root()) {
                return Err(Error::damaged(index, "its root is not that of the records before it"));
            }
            let proof = encode_base64(&map.prove(stretch.topics.iter().copied()));
            parts.push(MapPart { index, proof });
        }
        Ok(parts)
    }
}
