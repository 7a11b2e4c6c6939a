//! Picks the records that a bundle must show, and proves each.

use std::collections::{BTreeMap, BTreeSet};

use super::choose::Chooser;
use super::{BUNDLE_ACTIONS_MAX, Bundle, Disclosed, Earlier, FORMAT, LastSeal, VERSION, needs};
use crate::base::encoded::{Base64, wrapped};
use crate::engine::view::View;
use crate::features::anchor::AnchorBody;
use crate::format::record::Kind;
use crate::{Error, Misuse, Result, Text};

/// How many anchors to look through on each side of an action, for cosignatures and for a stamp.
const ANCHORS_SEARCHED_MAX: usize = 16;

struct Maker<'a> {
    view: &'a mut View,
    size: u64,
    shown: BTreeSet<u64>,
    chooser: Chooser,
    unknown_links: BTreeSet<Text>,
    /// For each anchor that was read: the size it covers, and whether it has cosignatures and stamps.
    anchors: BTreeMap<u64, (u64, [bool; 2])>,
}

impl Maker<'_> {
    /// Shows an action with its outcome, its links and the answers that bear on it.
    fn show_action(&mut self, index: u64) -> Result<()> {
        let found = self.view.record(index)?;
        let action =
            found.action().ok_or_else(|| Error::Invalid(format!("record {index} is no action")))?;
        if index >= self.size {
            let (id, size) = (action.row.action_id(), self.size);
            return Err(Misuse::BeyondCheckpoint { id, index, size }.into());
        }
        self.shown.insert(index);
        self.shown.extend(self.view.authority().freshness().record_before(index));
        self.shown.extend(self.view.find_outcome(index)?.map(|(found, _)| found.index));
        self.shown.extend(self.view.answers_for(&found)?);
        for cited in &action.actor.chain {
            self.view.load_link(cited)?;
            for id in self.view.authority().chain_to(cited) {
                match self.view.authority().link(&id).filter(|link| link.index < self.size) {
                    Some(link) => _ = self.shown.insert(link.index),
                    None => _ = self.unknown_links.insert(id),
                }
            }
        }
        self.chooser.require(index, needs::before_action(self.view.authority(), index, action));
        self.chooser.require(self.size, needs::beside_action(action));
        Ok(())
    }

    fn anchor(&mut self, index: u64) -> Result<(u64, [bool; 2])> {
        if !self.anchors.contains_key(&index) {
            let found = self.view.record(index)?;
            let parsed =
                AnchorBody::parse(found.group.records.raw(found.entry()).unwrap_or_default());
            let read = parsed.map(|(body, parsed)| {
                let cosigned = parsed.note().signers().any(|name| name != parsed.claim().origin);
                (parsed.claim().size, [cosigned, !body.timestamps.is_empty()])
            });
            self.anchors.insert(index, read.unwrap_or_default());
        }
        Ok(self.anchors[&index])
    }

    /// Shows the first of `candidates` with cosignatures, and the first with a time stamp, among
    /// those that cover more than `beyond` records.
    fn show_anchors(&mut self, candidates: impl Iterator<Item = u64>, beyond: u64) -> Result<()> {
        let mut wanted = [true; 2];
        for index in candidates.take(ANCHORS_SEARCHED_MAX) {
            let (size, has) = self.anchor(index)?;
            if (beyond + 1..=index).contains(&size) && (wanted[0] && has[0] || wanted[1] && has[1])
            {
                wanted = [wanted[0] && !has[0], wanted[1] && !has[1]];
                self.shown.insert(index);
            }
        }
        Ok(())
    }

    fn earlier(&mut self, size: u64, sealed: bool) -> Result<Earlier> {
        let seal =
            sealed.then(|| self.view.prove_sealed(size - 1)).transpose()?.map(|proof| LastSeal {
                chain_hash: Base64(proof.chain_hash),
                key_id: Base64(proof.seal.key_id),
                signature: Base64(proof.seal.signature),
            });
        let (root, proof) =
            (self.view.root_at(size)?, self.view.prove_consistency(size, self.size)?);
        Ok(Earlier { size, root: Base64(root), proof: wrapped(proof), seal })
    }

    fn disclose(&mut self) -> Result<Vec<Disclosed>> {
        // The last record's counters say how many revocations and trust records there are in all.
        let withheld = self.shown.insert(self.size - 1).then_some(self.size - 1);
        let indexes: Vec<u64> = self.shown.range(..self.size).copied().collect();
        let proofs = self.view.prove_many(&indexes, self.size)?;
        let disclosed = indexes.into_iter().zip(proofs).map(|(index, (envelope, path))| {
            let found = self.view.record(index)?;
            let body =
                found.group.records.body_bytes(found.entry()).filter(|_| withheld != Some(index));
            let body = body.map(|body| String::from_utf8_lossy(&body).into_owned());
            Ok(Disclosed { index, envelope: Base64(envelope), body, path: wrapped(path) })
        });
        disclosed.collect()
    }
}

impl Bundle {
    /// Proves the actions at these indexes against a signed checkpoint of the log.
    pub fn make(
        view: &mut View,
        actions: &[u64],
        note: &str,
        payloads: Vec<serde_json::Value>,
    ) -> Result<Self> {
        let actions: Vec<u64> =
            actions.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        if !(1..=BUNDLE_ACTIONS_MAX).contains(&actions.len()) {
            let count = actions.len();
            return Err(Error::Invalid(format!(
                "a bundle holds 1 to {BUNDLE_ACTIONS_MAX} actions, and {count} were chosen"
            )));
        }
        let size = view.size_of_checkpoint(note.as_bytes())?;
        let (shown, unknown_links, anchors) = Default::default();
        let chooser = Chooser::new(view, size)?;
        let mut maker = Maker { view, size, shown, chooser, unknown_links, anchors };
        let mut anchors = maker.view.indexes_of(Kind::ANCHOR)?;
        anchors.retain(|&index| index < size);
        for &index in &actions {
            maker.show_action(index)?;
            let (before, after) =
                anchors.split_at(anchors.partition_point(|&anchor| anchor < index));
            maker.show_anchors(before.iter().rev().copied(), 0)?;
            maker.show_anchors(after.iter().copied(), index)?;
        }
        maker.show_anchors(anchors.iter().rev().copied(), 0)?;
        maker.shown.extend(maker.view.acknowledgements_of(&actions, size)?);
        maker.chooser.choose(maker.view, &mut maker.shown)?;

        let anchored = maker.anchors.iter().filter(|(index, _)| maker.shown.contains(index));
        let mut sizes: BTreeMap<u64, bool> =
            anchored.map(|(_, (size, _))| (*size, false)).collect();
        sizes.extend(
            maker
                .view
                .authority()
                .keys()
                .rotations()
                .filter(|&index| index < size)
                .map(|index| (index + 1, true)),
        );
        Ok(Self {
            format: FORMAT.into(),
            version: VERSION,
            checkpoint: note.into(),
            actions,
            earlier: sizes
                .into_iter()
                .map(|(size, sealed)| maker.earlier(size, sealed))
                .collect::<Result<_>>()?,
            maps: maker.chooser.prove(maker.view)?,
            records: maker.disclose()?,
            unknown_links: maker.unknown_links.into_iter().collect(),
            payloads,
            removed: None,
            names: Vec::new(),
        })
    }
}
