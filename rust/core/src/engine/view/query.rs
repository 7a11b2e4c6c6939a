//! Reads records by range, time and what they say, a page at a time.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use serde::Deserialize;

use super::{Found, View};
use crate::authority::{Judge, Ruling, Verdict};
use crate::base::decimal::{Decimal, Spelled};
use crate::base::json::write_string;
use crate::base::time::Time;
use crate::format::record::action::Action;
use crate::format::record::body::Body;
use crate::format::record::cells::Form;
use crate::format::record::{Entry, Kind, Records, Renderer, Stored};
use crate::index::Block;
use crate::storage::frame_group::FrameGroup;
use crate::{Error, Result, Text};

pub(super) const LINKS_HELD_MAX: usize = 100_000;
const LINK_KINDS: [Kind; 4] = [Kind::GRANT, Kind::HANDOFF, Kind::REVOCATION, Kind::GAP];

/// All given conditions must hold. Those from `principal` on select actions, unless `kind` is a
/// grant, hand-off, revocation or gap: `principal`, `agent` and `grant` then select among those.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    pub start: u64,
    /// The first index left out.
    pub end: Option<u64>,
    /// Compared with an action's own timestamp, and with `logged_at` for other records.
    pub since: Option<Time>,
    /// The first time left out.
    pub until: Option<Time>,
    pub kind: Option<Text>,
    pub principal: Option<Text>,
    pub agent: Option<Text>,
    /// Any link of the chain.
    pub grant: Option<Text>,
    pub trace_id: Option<Text>,
    pub tool: Option<Text>,
    pub verdict: Option<Verdict>,
    /// Each fact must have this value, or have it among its items.
    pub facts: BTreeMap<Text, Spelled>,
    /// Root records are left out unless this is set, or `kind` names them.
    #[serde(skip)]
    pub with_roots: bool,
}

pub struct Page {
    pub group: Arc<FrameGroup>,
    /// The index of each selected record, and its ruling if it is an action.
    pub selected: Vec<(u64, Option<Ruling>)>,
}

impl Query {
    /// Whether it has a condition that only a body can meet.
    pub(super) fn asks_about_bodies(&self) -> bool {
        self.names_someone() || self.asks_about_calls()
    }

    pub(crate) fn names_someone(&self) -> bool {
        self.principal.is_some() || self.agent.is_some() || self.grant.is_some()
    }

    fn asks_about_calls(&self) -> bool {
        self.tool.is_some()
            || self.trace_id.is_some()
            || self.verdict.is_some()
            || !self.facts.is_empty()
    }

    /// Conditions that no record of the kind can meet are refused, since nothing would be found.
    pub(crate) fn checked_kind(&self) -> Result<Option<Kind>> {
        let Some(name) = self.kind.as_deref() else { return Ok(None) };
        let cause = match Kind::named(name) {
            None => format!("{name:?} is no kind of record"),
            Some(kind) if kind != Kind::ACTION && self.asks_about_calls() => {
                format!("only actions can be chosen by their call or verdict, and no {name} record")
            }
            Some(kind)
                if kind != Kind::ACTION && !LINK_KINDS.contains(&kind) && self.names_someone() =>
            {
                format!(
                    "principal, agent and grant choose actions, grants, hand-offs, revocations and gaps, and no {name} record"
                )
            }
            kind => return Ok(kind),
        };
        Err(Error::invalid("kind", cause))
    }

    pub(crate) fn overlaps(&self, earliest: i64, latest: i64) -> bool {
        self.since.is_none_or(|since| latest >= since.micros())
            && self.until.is_none_or(|until| earliest < until.micros())
    }

    pub(crate) fn takes_kind(&self, wanted: Option<Kind>, kind: Kind) -> bool {
        wanted.map_or(self.with_roots || kind != Kind::ROOT, |wanted| wanted == kind)
    }

    /// All but the verdict, which needs the action's links.
    pub(crate) fn accepts(&self, action: Option<Action>) -> bool {
        let is = |wanted: &Option<Text>, actual: Option<&Text>| {
            wanted.is_none() || wanted.as_ref() == actual
        };
        is(&self.principal, action.and_then(|action| action.actor.principal.as_ref()))
            && is(&self.agent, action.and_then(|action| action.actor.agent.as_ref()))
            && self
                .grant
                .as_ref()
                .is_none_or(|id| action.is_some_and(|it| it.actor.chain.contains(id)))
            && self.trace_id.as_ref().is_none_or(|wanted| {
                let actual = action.and_then(|it| it.row.extra.as_ref()?.trace_id.as_ref());
                // Tracing tools write the same hex digits in either case.
                actual.is_some_and(|id| id.eq_ignore_ascii_case(wanted))
            })
            && is(&self.tool, action.map(|action| &action.call.tool))
            && (self.verdict.is_none() || action.is_some())
            && self
                .facts
                .iter()
                .all(|(name, wanted)| action.is_some_and(|it| has_fact(it, name, &wanted.0)))
    }
}

/// A number is found however it is spelled.
fn has_fact(action: Action, name: &str, wanted: &str) -> bool {
    let same_number =
        |text| Decimal::parse_stored(text).is_some_and(|it| Some(it) == Decimal::parse(wanted));
    let mut cells = action.facts().named(name).iter();
    cells.any(|cell| {
        cell.form != Form::Unreadable && (cell.text == wanted || same_number(cell.text))
    })
}

impl View {
    /// The next page, which may be empty. `query.start` moves past it.
    pub fn page(&mut self, query: &mut Query) -> Result<Option<Page>> {
        let (kind, end) = (query.checked_kind()?, query.end.unwrap_or(u64::MAX).min(self.size()));
        if let Some(name) = query.facts.keys().find(|name| !self.authority.knows_fact(name)) {
            return Err(Error::invalid("facts", format!("no policy of this log names {name:?}")));
        }
        if query.start >= end {
            return Ok(None);
        }
        if let Some(kind) =
            kind.filter(|&kind| super::is_listed_by_kind(kind) && kind != Kind::ROOT)
        {
            let indexes = self.indexes_of(kind)?;
            let Some(&next) = indexes.iter().find(|&&index| index >= query.start) else {
                return Ok(None);
            };
            query.start = next;
        }
        let by_link = query.names_someone() && kind.is_some_and(|kind| kind != Kind::ACTION);
        let kind = kind.or(query.asks_about_bodies().then_some(Kind::ACTION));
        let may_hold = |block: &Block| {
            kind.is_none_or(|kind| block.may_hold(kind))
                && query.overlaps(*block.micros.start(), *block.micros.end())
        };
        let Some(group) = self.next_group(query.start, may_hold)? else { return Ok(None) };
        self.hold_links_up_to(LINKS_HELD_MAX);
        let (records, mut selected) = (&group.records, Vec::new());
        for (index, entry) in records.indexed().filter(|it| (query.start..end).contains(&it.0)) {
            let action = records.action(entry);
            let time = action.map_or(entry.logged_at, |action| action.row.timestamp).micros();
            if query.takes_kind(kind, entry.kind)
                && query.overlaps(time, time)
                && match by_link {
                    true => self.link_meets(query, &Found { group: group.clone(), index })?,
                    false => query.accepts(action),
                }
            {
                selected.push((index, None));
            }
        }
        self.judge_selected(records, &mut selected)?;
        if let Some(verdict) = query.verdict {
            selected.retain(|(_, ruling)| ruling.as_ref().is_some_and(|it| it.verdict == verdict));
        }
        query.start = records.end();
        Ok(Some(Page { group, selected }))
    }

    /// Only the links of the selected actions are read.
    fn judge_selected(
        &mut self,
        records: &Records,
        selected: &mut [(u64, Option<Ruling>)],
    ) -> Result<()> {
        let mut is_loaded = vec![false; records.actions.actors.len()];
        for action in selected.iter().filter_map(|it| records.action(records.entry(it.0))) {
            let was_loaded = std::mem::replace(&mut is_loaded[action.row.actor as usize], true);
            if !was_loaded || action.row.cells.is_some() {
                self.load_grounds(action)?;
            }
        }
        if !is_loaded.contains(&true) {
            return Ok(());
        }
        self.load_syncs(records.first..records.end())?;
        let judge = Judge::new(&self.authority, &records.actions);
        for (index, ruling) in selected {
            if let Entry { stored: Stored::Action(position), logged_at, .. } =
                *records.entry(*index)
            {
                *ruling = Some(judge.rule(position as usize, *index, logged_at));
            }
        }
        Ok(())
    }

    /// A link is its root grant's principal's, and an agent's that holds it or handed it off. A
    /// revocation goes with the link that it ends, and a gap with the link that its calls ran under.
    fn link_meets(&mut self, query: &Query, found: &Found) -> Result<bool> {
        let raw = found.group.records.raw(found.entry()).unwrap_or_default();
        // Most links can be passed over without parsing them.
        let lacks = |name: &Option<Text>| {
            let mut quoted = Vec::new();
            name.iter().for_each(|name| write_string(name, &mut quoted));
            memchr::memmem::find(raw, &quoted).is_none()
        };
        match found.entry().kind {
            Kind::GRANT
                if [&query.agent, &query.principal, &query.grant].into_iter().any(lacks) =>
            {
                return Ok(false);
            }
            Kind::HANDOFF if lacks(&query.agent) => return Ok(false),
            _ => {}
        }
        let (mut principal, mut agents, mut above) = (None, Vec::new(), None);
        let mut chain = Vec::new();
        match found.body()? {
            Some(Body::Grant(grant)) => {
                chain.push(grant.grant_id);
                (principal, agents) = (Some(grant.principal), vec![grant.agent])
            }
            Some(Body::Handoff(handoff)) => {
                chain.push(handoff.handoff_id);
                (agents, above) =
                    (vec![handoff.agent, handoff.child_agent], Some(handoff.parent.id));
            }
            Some(Body::Revocation(revocation)) => {
                self.load_link(&revocation.target)?;
                if let Some(link) = self.authority.link(&revocation.target) {
                    agents.push(link.holder.clone());
                    agents.extend(link.parent.as_ref().map(|_| link.issuer.clone()));
                }
                above = Some(revocation.target);
            }
            Some(Body::Gap(gap)) => (agents, above) = (vec![gap.agent], Some(gap.link)),
            _ => return Ok(false),
        }
        if let Some(id) = above {
            self.load_link(&id)?;
            chain.splice(0..0, self.authority.chain_to(&id));
            let root = chain.first().and_then(|id| self.authority.link(id));
            principal = root.filter(|root| root.parent.is_none()).map(|root| root.issuer.clone());
        }
        Ok((query.principal.is_none() || query.principal == principal)
            && query.grant.as_ref().is_none_or(|id| chain.contains(id))
            && query.agent.as_ref().is_none_or(|agent| agents.contains(agent)))
    }
}

impl Page {
    /// One line for each record: where it stands, its verdict, then the fields of its body.
    pub fn json_lines(&self) -> Vec<u8> {
        let records = &self.group.records;
        let (mut renderer, mut out) = (Renderer::new(&records.actions), Vec::new());
        for (index, ruling) in &self.selected {
            let entry = records.entry(*index);
            let absent = matches!(entry.stored, Stored::Absent(_));
            let (kind, logged_at) = (entry.kind.name(), entry.logged_at);
            let _ = if absent {
                write!(
                    out,
                    r#"{{"index":{index},"kind":"disposed","logged_at":"{logged_at}","was":"{kind}""#
                )
            } else {
                write!(out, r#"{{"index":{index},"kind":"{kind}","logged_at":"{logged_at}""#)
            };
            if entry.retention_class != 0 {
                let _ = write!(out, r#","retention_class":{}"#, entry.retention_class);
            }
            if let Some(Ruling { verdict, fault, .. }) = ruling {
                let _ = write!(out, r#","verdict":"{}""#, verdict.name());
                if let Some(fault) = fault {
                    out.extend_from_slice(br#","code":"#);
                    write_string(fault.code.name(), &mut out);
                }
            }
            let brace = out.len();
            match entry.stored {
                Stored::Action(position) => renderer.write(position as usize, &mut out),
                _ => out.extend_from_slice(
                    records.raw(entry).filter(|body| body.len() > 2).unwrap_or(b"}"),
                ),
            }
            if out[brace] == b'{' {
                out[brace] = b',';
            }
            out.push(b'\n');
        }
        out
    }
}
