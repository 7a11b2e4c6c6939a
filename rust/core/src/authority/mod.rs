//! The authority rules. The writer admits with them and the verifier judges with them.
//!
//! Everything here is stamped with the index at which it entered the log, so a record can be
//! judged against any later state and get the verdict of its own moment.

mod acknowledgements;
mod approvals;
mod case;
mod freshness;
mod judge;
mod keys;
mod link;
mod links;
mod outlook;
pub mod retention;
mod rotations;
mod suspensions;
mod terms;
mod verdict;
mod window;
pub mod wording;

use foldhash::HashMap;

pub use acknowledgements::{Acknowledged, Coverage};
pub use approvals::{Answer, Approvals};
pub use case::{Case, Charge, Setter};
pub use freshness::{Following, Freshness};
pub use judge::{Judge, Moment};
pub use keys::{Attestation, Compromise, KeyRing, SubjectKey};
pub use link::Link;
pub use rotations::KeyChanges;
pub use suspensions::{Suspended, Suspensions};
pub use terms::{Account, Terms};
pub use verdict::{Ruling, Tally, Verdict};

pub use crate::base::fault::{Code, Fault};

use crate::Text;
use crate::base::hash::Hash;
use crate::base::key::VerifierKey;
use crate::base::time::Time;
use crate::format::record::body::{Body, Genesis, Policy};

#[derive(Default)]
pub struct Authority {
    genesis: Option<Genesis>,
    keys: KeyRing,
    /// In the order of publication.
    policies: Vec<(u64, Policy)>,
    /// Those of each policy.
    policy_terms: Vec<Terms>,
    policy_positions: HashMap<Text, usize>,
    links: links::Links,
    /// The index of each link's first revocation.
    revoked: HashMap<Text, u64>,
    suspensions: Suspensions,
    approvals: Approvals,
    acknowledgements: Vec<Acknowledged>,
    /// Each clock record's index, and the time from which the clock fell.
    clock_falls: Vec<(u64, Time)>,
    freshness: Freshness,
    sources: Vec<VerifierKey>,
}

impl Authority {
    /// `pins` are the keys of principals and agents that the verifier knows from elsewhere.
    pub fn pinning(pins: &[(Text, VerifierKey)]) -> Self {
        Self { keys: KeyRing::pinning(pins), ..Self::default() }
    }

    /// Takes in a record. A fault means that the record breaks a rule and confers nothing.
    pub fn apply(
        &mut self,
        index: u64,
        logged_at: Time,
        body: Body,
        body_hash: &Hash,
    ) -> Option<Fault> {
        let body_hash = &body.first_hash(body_hash);
        if let Some(key) = body.source_key().filter(|key| !self.sources.contains(key)) {
            self.sources.push(key.clone());
        }
        match body {
            Body::Genesis(genesis) if index == 0 => {
                self.keys.found(&genesis.authority_domain, &genesis.key);
                self.genesis = Some(*genesis);
            }
            Body::Key(record) => return self.keys.apply(index, *record),
            Body::Genesis(_) => return Some(Code::DuplicateId.alone()),
            Body::Policy(policy) => {
                if self.policy_positions.contains_key(&policy.policy_version) {
                    return Some(Code::DuplicateId.at(&policy.policy_version));
                }
                if policy.source.is_some() {
                    self.freshness.begin(index);
                }
                self.policy_positions.insert(policy.policy_version.clone(), self.policies.len());
                self.policy_terms.push(Terms::of_policy(policy.terms()));
                self.policies.push((index, *policy));
            }
            Body::SyncPoint(sync) => self.freshness.take(index, sync),
            Body::Bound(_) => {
                self.freshness.begin(index);
                self.freshness.lapse(index);
            }
            Body::Clock(clock) => {
                self.clock_falls.push((index, clock.previous));
                self.freshness.lapse(index);
            }
            Body::Revocation(revocation) => {
                // Even a revocation with a bad signature revokes: the host may always do that.
                let fault = self.check_revocation(&revocation, index);
                let first = self.revoked.entry(revocation.target).or_insert(index);
                *first = index.min(*first);
                return fault;
            }
            Body::Suspension(suspension) => self.suspensions.suspend(index, *suspension, body_hash),
            Body::Resume(resume) => self.suspensions.resume(index, *resume),
            Body::Approval(approval) => {
                let fault = self.check_approval(&approval, index);
                let flaw = fault.as_ref().map(|fault| fault.code);
                self.approvals.take(Answer { index, body: *approval, flaw });
                return fault;
            }
            Body::Acknowledgement(body) => {
                return self.take_acknowledgement(index, logged_at, *body);
            }
            Body::Grant(grant) => {
                let link = Link::granted(index, logged_at, &grant, body_hash);
                let fault = self.check_grant(&grant, index);
                return self.add_link(grant.grant_id, link, fault);
            }
            Body::Handoff(handoff) => {
                let fault = self.check_handoff(&handoff, Moment::of_record(index, logged_at));
                let link = Link::handed_off(index, logged_at, &handoff, body_hash);
                return self.add_link(handoff.handoff_id, link, fault);
            }
            _ => {}
        }
        None
    }

    fn add_link(&mut self, id: Text, mut link: Link, fault: Option<Fault>) -> Option<Fault> {
        if self.links.get(&id).is_some() {
            return Some(Code::DuplicateId.at(&id));
        }
        if let Some(terms) = &mut link.terms {
            terms.away = terms.home.as_ref().is_some_and(|home| !self.is_home(home));
        }
        self.links.insert(id, Link { flaw: fault.as_ref().map(|fault| fault.code), ..link });
        fault
    }

    /// Whether this is the log with that first key, or has taken over from it.
    fn is_home(&self, home: &VerifierKey) -> bool {
        self.genesis.as_ref().is_some_and(|Genesis { key, predecessor, .. }| {
            key == home
                || predecessor
                    .as_ref()
                    .is_some_and(|it| it.key == *home || it.ancestors.contains(home))
        })
    }

    pub fn suspensions(&self) -> &Suspensions {
        &self.suspensions
    }

    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// The highest time from which the clock had fallen before this index.
    #[inline]
    pub fn fell_from(&self, index: u64) -> Option<Time> {
        self.clock_falls.iter().filter(|(at, _)| *at < index).map(|(_, time)| *time).max()
    }

    pub fn genesis(&self) -> Option<&Genesis> {
        self.genesis.as_ref()
    }

    /// The key that seals a batch whose last record has this index.
    pub fn log_key_at(&self, index: u64) -> Option<&VerifierKey> {
        self.keys.log_key_at(index)
    }

    /// Every key that has signed for this log.
    pub fn log_keys(&self) -> Vec<VerifierKey> {
        self.keys.log_keys().iter().map(|(_, key)| key.clone()).collect()
    }

    pub fn keys(&self) -> &KeyRing {
        &self.keys
    }

    pub(crate) fn keys_mut(&mut self) -> &mut KeyRing {
        &mut self.keys
    }

    #[inline]
    pub fn link(&self, id: &str) -> Option<&Link> {
        self.links.get(id)
    }

    /// The other logs' keys that the records taken in so far rest on, in order of appearance.
    pub fn sources(&self) -> &[VerifierKey] {
        &self.sources
    }

    pub fn freshness(&self) -> &Freshness {
        &self.freshness
    }

    pub(crate) fn freshness_mut(&mut self) -> &mut Freshness {
        &mut self.freshness
    }

    pub fn revoked_at(&self, id: &str) -> Option<u64> {
        self.revoked.get(id).copied()
    }

    /// The ids from a link's grant down to the link, as far as they are known.
    pub fn chain_to(&self, id: &str) -> Vec<Text> {
        let mut chain = vec![Text::from(id)];
        let mut link = self.link(id);
        while let Some((child, parent)) = link.and_then(|link| Some((link, link.parent.as_ref()?)))
        {
            if chain.len() == crate::base::limits::CHAIN_LINKS_MAX {
                break;
            }
            chain.push(parent.clone());
            link = self.link(parent).filter(|parent| parent.index < child.index);
        }
        chain.reverse();
        chain
    }

    pub fn policy(&self, version: &str) -> Option<&(u64, Policy)> {
        self.policy_positions.get(version).map(|&position| &self.policies[position])
    }

    /// Whether any policy has taken a fact of this name.
    pub fn knows_fact(&self, name: &str) -> bool {
        let policies = self.policies.iter().rev().map(|(_, policy)| policy);
        let mut tools =
            policies.flat_map(|it| it.tool_facts.values().chain(it.pattern_facts.values()));
        tools.any(|facts| facts.contains_key(name))
    }

    /// The policy in force for the record at `index`: the last one published before it.
    pub fn policy_at(&self, index: u64) -> Option<&Policy> {
        self.policy_and_terms_at(index).map(|(policy, _)| policy)
    }

    /// As [`Authority::policy_at`], with its terms.
    pub fn policy_and_terms_at(&self, index: u64) -> Option<(&Policy, &Terms)> {
        self.policy_position_at(index).map(|at| (&self.policies[at].1, &self.policy_terms[at]))
    }

    /// As [`Authority::policy_at`], but where it stands in the log.
    pub fn policy_index_at(&self, index: u64) -> Option<u64> {
        self.policy_position_at(index).map(|at| self.policies[at].0)
    }

    fn policy_position_at(&self, index: u64) -> Option<usize> {
        self.policies.partition_point(|(published, _)| *published < index).checked_sub(1)
    }

    /// The number of links, revocations and approvals in memory.
    pub(crate) fn links_held(&self) -> usize {
        self.links.len() + self.revoked.len() + self.approvals.count()
    }

    /// Drops what an index can bring back, so that a long-lived writer does not grow for ever.
    pub(crate) fn forget_links(&mut self) {
        (self.links, self.revoked, self.approvals) = Default::default();
    }
}
