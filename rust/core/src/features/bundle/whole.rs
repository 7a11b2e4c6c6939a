//! Checks that a bundle leaves out no counted record that bears on it.
//!
//! Each action, and the checkpoint, rests on the last root before it whose map is given. The map
//! vouches for the records before that root, and the counters for those after it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{MapPart, needs};
use crate::authority::Authority;
use crate::base::merkle::MapProof;
use crate::base::note::decode_base64;
use crate::format::record::body::Body;
use crate::format::record::cells::parse_hash;
use crate::format::record::{Counters, Envelope, Kind, Records, Topic};
use crate::verify::{Finding, FindingCode};

/// The records of a bundle that were proved to stand under its checkpoint.
pub struct Proved<'a> {
    /// Beside each envelope stands whether its body is shown.
    pub envelopes: &'a BTreeMap<u64, (Envelope, bool)>,
    pub records: &'a [Records],
    pub authority: &'a Authority,
    pub size: u64,
}

fn omitted(is_revoking: bool, span: std::ops::Range<u64>) -> Finding {
    let (code, what) = match is_revoking {
        true => (FindingCode::RevocationOmitted, "a revocation or suspension"),
        false => (FindingCode::TrustRecordOmitted, "a key, policy, resume, clock or bound record"),
    };
    Finding::damage(code, span, format!("{what} is left out here"))
}

impl Proved<'_> {
    pub fn check(&self, parts: &[MapPart], findings: &mut Vec<Finding>) {
        let (mut roots, mut shown) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        let mut required = Vec::new();
        for (index, _, body) in self.records.iter().flat_map(Records::bodies) {
            let Ok(body) = body else { continue };
            Topic::of(&body).into_iter().for_each(|it| shown.entry(it).or_default().push(index));
            required.push((self.size, needs::beside_record(&body)));
            if let Body::Root(root) = body {
                roots.extend(parse_hash(&root.root).map(|root| (index, root)));
            }
        }
        for records in self.records {
            for action in records.actions.iter() {
                let index = records.first;
                required.push((index, needs::before_action(self.authority, index, action)));
                required.push((self.size, needs::beside_action(action)));
            }
        }
        let mut maps = BTreeMap::new();
        for MapPart { index, proof } in parts {
            let proof =
                decode_base64(proof).and_then(|it| MapProof::verify(&it, roots.get(index)?));
            if proof.is_none_or(|proof| maps.insert(*index, proof).is_some()) {
                let message = "a map is repeated, or is not that of a shown root record";
                findings.push(Finding::damage(
                    FindingCode::BadProof,
                    *index..index.saturating_add(1),
                    message,
                ));
            }
        }
        let mut gaps = BTreeSet::new();
        for (point, topics) in required {
            let Some((&root, map)) = maps.range(..point).next_back() else { continue };
            for topic in topics {
                let value = if topic == Topic::POLICY_IN_FORCE {
                    self.authority.policy_index_at(root).map(|at| Topic::value_after(None, at))
                } else {
                    let indexes = shown.get(&topic).into_iter().flatten();
                    let before = indexes.take_while(|&&at| at < root);
                    before.fold(None, |it, &at| Some(Topic::value_after(it.as_ref(), at)))
                };
                if !map.shows(&topic.0, value.as_ref()) {
                    gaps.insert((root, topic.is_revoking()));
                }
            }
        }
        findings.extend(gaps.into_iter().map(|(root, is_revoking)| omitted(is_revoking, 0..root)));
        self.check_counters(&maps, findings);
    }

    /// From a root up to an action or the end, a counter may not move between one shown record and
    /// the next: whatever moved it is missing. With no root, this holds from record 0.
    fn check_counters(&self, maps: &BTreeMap<u64, MapProof>, findings: &mut Vec<Finding>) {
        let (mut expected, mut start, mut gaps) = (Counters::default(), 0, Vec::new());
        for (&index, &(Envelope { counters, kind, .. }, shown)) in self.envelopes {
            if counters.trust_changes != expected.trust_changes || !shown && kind.is_trust() {
                gaps.push(omitted(false, start..index + 1));
            }
            if counters.revocations != expected.revocations || !shown && kind.is_revoking() {
                gaps.push(omitted(true, start..index + 1));
            }
            if maps.contains_key(&index) {
                gaps.clear();
            } else if kind == Kind::ACTION {
                findings.append(&mut gaps);
            }
            if !shown && index + 1 != self.size {
                let message = "a record's body is left out here";
                let hidden =
                    Finding::damage(FindingCode::IncompleteBundle, index..index + 1, message);
                findings.extend((!kind.is_counted() || !maps.is_empty()).then_some(hidden));
            }
            (expected, start) = (counters.after(kind), index + 1);
        }
        findings.append(&mut gaps);
        if start != self.size || start == 0 {
            let message =
                "the checkpoint's last record is left out, so nothing shows that no revocation is";
            findings.push(Finding::damage(
                FindingCode::IncompleteBundle,
                start..self.size,
                message,
            ));
        }
    }
}
