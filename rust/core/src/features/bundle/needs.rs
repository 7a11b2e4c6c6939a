//! The topics of which a bundle must show every record. Its maker and its checker both ask here.

use crate::authority::Authority;
use crate::format::record::Topic;
use crate::format::record::action::Action;
use crate::format::record::body::Body;

/// All that can bear on an action's verdict, which must be whole up to the action.
pub fn before_action(authority: &Authority, index: u64, action: Action) -> Vec<Topic> {
    let mut topics = vec![Topic::LOG, Topic::POLICY_IN_FORCE];
    topics.extend(authority.policy_at(index).map(|it| Topic::policies_of(&it.policy_version)));
    topics.extend(action.actor.agent.as_deref().map(Topic::keys_of));
    for id in action.actor.chain.iter().flat_map(|cited| authority.chain_to(cited)) {
        topics.push(Topic::revocations_of(&id));
        if let Some(link) = authority.link(&id) {
            topics.push(Topic::keys_of(&link.issuer));
            topics.extend([&link.issuer, &link.holder].map(|name| Topic::suspensions_of(name)));
        }
    }
    let answers =
        action.request_hash().into_iter().flat_map(|it| authority.approvals().answers(it));
    topics.extend(answers.map(|answer| Topic::keys_of(&answer.body.by)));
    topics
}

/// What must be whole up to the checkpoint if this record is shown: its signer's keys, for a link
/// its revocations, for a suspension its end, and for a policy any other of its version.
pub fn beside_record(body: &Body) -> Vec<Topic> {
    let signer = match body {
        Body::Grant(grant) => Some(&grant.principal),
        Body::Handoff(handoff) => Some(&handoff.agent),
        Body::Revocation(revocation) => Some(&revocation.by),
        Body::Approval(approval) => Some(&approval.by),
        Body::Acknowledgement(acknowledgement) => Some(&acknowledgement.by),
        Body::Key(key) => key.subject.as_ref(),
        _ => None,
    };
    let own = match body {
        Body::Suspension(_) | Body::Policy(_) => Topic::of(body),
        _ => body.link_id().map(|id| Topic::revocations_of(id)),
    };
    signer.map(|name| Topic::keys_of(name)).into_iter().chain(own).collect()
}

/// As [`beside_record`], for an action. It shows a later recovery of the agent's key.
pub fn beside_action(action: Action) -> Vec<Topic> {
    action.actor.agent.as_deref().map(Topic::keys_of).into_iter().chain([Topic::LOG]).collect()
}
