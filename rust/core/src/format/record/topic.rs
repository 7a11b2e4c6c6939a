//! What each counted record is about, and the Merkle map of that, whose root a root record holds.

use super::Counters;
use super::body::{Body, Root};
use crate::base::hash::{Hash, sha256};
use crate::base::merkle::Map;

/// With no more trust records than this and no revoking one, a bundle is as small without a root.
const UNROOTED_TRUST_CHANGES_MAX: u32 = 8;

/// A key of the map: a byte for the sort of topic, and most of the hash of a name. The byte keeps
/// the proofs for one sort from growing with the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(pub Hash);

impl Topic {
    /// The log's own keys, and its clock and bound records.
    pub const LOG: Self = Self([0; 32]);
    /// No record's own topic. Its value is that of the last policy that was the first of its version.
    pub const POLICY_IN_FORCE: Self = Self([1; 32]);
    const POLICIES: u8 = 1;
    const KEYS: u8 = 2;
    const SUSPENSIONS: u8 = 3;
    const REVOCATIONS: u8 = 4;

    fn named(sort: u8, name: &str) -> Self {
        let mut key = sha256(name.as_bytes());
        key[0] = sort;
        Self(key)
    }

    /// Only a dishonest writer logs more than one.
    pub fn policies_of(version: &str) -> Self {
        Self::named(Self::POLICIES, version)
    }

    pub fn keys_of(subject: &str) -> Self {
        Self::named(Self::KEYS, subject)
    }

    /// With their resumes.
    pub fn suspensions_of(name: &str) -> Self {
        Self::named(Self::SUSPENSIONS, name)
    }

    pub fn revocations_of(link_id: &str) -> Self {
        Self::named(Self::REVOCATIONS, link_id)
    }

    pub fn is_policy(self) -> bool {
        self.0[0] == Self::POLICIES
    }

    pub fn is_revoking(self) -> bool {
        self.0[0] >= Self::SUSPENSIONS
    }

    /// `None` for a record that no counter counts.
    pub fn of(body: &Body) -> Option<Self> {
        Some(match body {
            Body::Key(key) => key.subject.as_deref().map_or(Self::LOG, Self::keys_of),
            Body::Genesis(_) | Body::Clock(_) | Body::Bound(_) => Self::LOG,
            Body::Policy(it) => Self::policies_of(&it.policy_version),
            Body::Suspension(it) => Self::suspensions_of(&it.name),
            Body::Resume(it) => Self::suspensions_of(&it.name),
            Body::Revocation(it) => Self::revocations_of(&it.target),
            _ => return None,
        })
    }

    /// A topic's value once the record at `index` has joined it.
    pub fn value_after(before: Option<&Hash>, index: u64) -> Hash {
        let mut bytes = [0; 40];
        bytes[..32].copy_from_slice(before.unwrap_or(&[0; 32]));
        bytes[32..].copy_from_slice(&index.to_be_bytes());
        sha256(&bytes)
    }
}

impl Counters {
    /// Whether a log that has come this far gets root records.
    pub fn need_roots(self) -> bool {
        self.revocations > 0 || self.trust_changes > UNROOTED_TRUST_CHANGES_MAX
    }
}

/// The map of a log's counted records, from its start.
#[derive(Default)]
pub struct Topics {
    map: Map,
    /// It has the records below this index.
    end: u64,
}

impl Topics {
    /// Records come in the log's order, and one that is there already changes nothing.
    pub fn add(&mut self, index: u64, topic: Topic) {
        if index >= self.end {
            self.put(&[(index, topic)]);
            self.end = index + 1;
        }
    }

    /// As [`Topics::add`] for each of many new records, and faster.
    pub fn add_all(&mut self, records: &[(u64, Topic)]) {
        let mut sorted = records.to_vec();
        let start = |topic: &Topic| u64::from_be_bytes(*topic.0.first_chunk().expect("32 bytes"));
        sorted.sort_unstable_by_key(|(index, topic)| (start(topic), *index));
        self.put(&sorted);
        self.end = records.last().map_or(self.end, |(index, _)| index + 1);
    }

    /// The records of each topic must come in order.
    fn put(&mut self, records: &[(u64, Topic)]) {
        let mut in_force = None;
        for &(index, topic) in records {
            self.map.update(&topic.0, |before| {
                if topic.is_policy() && before.is_none() {
                    in_force = in_force.max(Some(index));
                }
                Topic::value_after(before, index)
            });
        }
        if let Some(index) = in_force {
            self.map.update(&Topic::POLICY_IN_FORCE.0, |_| Topic::value_after(None, index));
        }
    }

    pub fn root(&mut self) -> Root {
        Root { root: const_hex::encode(self.map.root()).into() }
    }

    pub fn prove(&mut self, topics: impl IntoIterator<Item = Topic>) -> Vec<u8> {
        self.map.prove(&topics.into_iter().map(|topic| topic.0).collect::<Vec<_>>())
    }
}
