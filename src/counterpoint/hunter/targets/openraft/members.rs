//! A membership of the application's own. It wraps the library's, and by default leaves everything to that.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::Mutex;

use openraft::errors::MembershipError;
use openraft::membership::{NodeRef, NodeRole, QuorumIntersection, QuorumSet};
use openraft::membership::{RaftMembership, RaftMembershipEdit, RaftMembershipEditOps};
use openraft::{ChangeMembers, EmptyNode, Membership};

/// The library makes memberships by itself, so they find this run's rules here.
pub static RULES: Mutex<Rules> =
    Mutex::new(Rules { read: Share::Majority, write: Share::Majority, learners_campaign: false, witness: None });

#[derive(Clone, Copy)]
pub struct Rules {
    pub read: Share,
    pub write: Share,
    /// A node without a vote may campaign, and so lead.
    pub learners_campaign: bool,
    /// A voter that never campaigns.
    pub witness: Option<u64>,
}

fn rules() -> Rules {
    *RULES.lock().unwrap()
}

/// How many of each set of voters are a quorum. Two halves may share no voter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Half,
    Majority,
    All,
}

type Plain = Membership<u64, EmptyNode>;
type Edit = ChangeMembers<u64, EmptyNode>;
type Sets = Vec<BTreeSet<u64>>;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Members(pub Plain);

#[derive(Clone, Debug)]
pub struct Quorums {
    sets: Sets,
    share: Share,
}

impl QuorumSet for Quorums {
    type Id = u64;
    type Iter = <Sets as QuorumSet>::Iter;

    fn is_quorum<'a, I: Iterator<Item = &'a u64> + Clone>(&self, ids: I) -> bool {
        if self.share == Share::Majority || self.sets.is_empty() {
            return self.sets.is_quorum(ids);
        }
        let count = |set: &BTreeSet<u64>| set.iter().filter(|&id| ids.clone().any(|each| each == id)).count();
        let factor = if self.share == Share::Half { 2 } else { 1 };
        self.sets.iter().all(|set| factor * count(set) >= set.len().max(1))
    }

    fn ids(&self) -> Self::Iter {
        self.sets.ids()
    }
}

impl QuorumIntersection<Quorums> for Quorums {
    /// Half of a set meets every majority of that same set.
    fn intersects_with(&self, other: &Quorums) -> Option<bool> {
        match (self.share, other.share) {
            (Share::Majority, Share::Majority) => self.sets.intersects_with(&other.sets),
            (Share::Half, Share::Half) => None,
            _ => self.sets.iter().any(|set| other.sets.contains(set)).then_some(true),
        }
    }
}

impl RaftMembership for Members {
    type NodeId = u64;
    type Node = EmptyNode;
    type QuorumSet = Quorums;
    type Iter = <Plain as RaftMembership>::Iter;

    fn read_quorum_set(&self) -> Quorums {
        Quorums { sets: self.0.read_quorum_set(), share: rules().read }
    }

    fn write_quorum_set(&self) -> Quorums {
        Quorums { sets: self.0.write_quorum_set(), share: rules().write }
    }

    fn supports_direct_transition_to(&self, other: &Members) -> bool {
        if (rules().read, rules().write) == (Share::Majority, Share::Majority) {
            return self.0.supports_direct_transition_to(&other.0);
        }
        // They share a set, so this holds the other way round too.
        self.read_quorum_set().intersects_with(&other.write_quorum_set()) == Some(true)
    }

    fn get_node(&self, id: &u64) -> Option<NodeRef<'_, EmptyNode>> {
        let mut node = RaftMembership::get_node(&self.0, id)?;
        if rules().witness == Some(*id) {
            node.role = NodeRole::ReceiveLogs;
        } else if rules().learners_campaign {
            node.role |= NodeRole::Campaigner;
        }
        Some(node)
    }

    fn node_ids(&self) -> Self::Iter {
        self.0.node_ids()
    }

    fn joint_with(&self, goal: &Members) -> Members {
        Members(self.0.joint_with(&goal.0))
    }
}

impl RaftMembershipEdit<Members> for Edit {
    type Error = <Edit as RaftMembershipEdit<Plain>>::Error;

    fn apply(self, members: &Members, retain: bool) -> Result<Members, MembershipError<u64, Self::Error>> {
        RaftMembershipEdit::<Plain>::apply(self, &members.0, retain).map(Members)
    }
}

impl RaftMembershipEditOps<Members> for Edit {
    fn add_learner(id: u64, node: EmptyNode) -> Edit {
        <Edit as RaftMembershipEditOps<Plain>>::add_learner(id, node)
    }
}

impl Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
