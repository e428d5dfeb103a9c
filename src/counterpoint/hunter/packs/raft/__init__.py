"""Raft."""

from pathlib import Path

from counterpoint.hunter.oracles.log import Agreement, NoLostWrite
from counterpoint.hunter.oracles.registers import Linearizable
from counterpoint.hunter.packs.raft.actions import ACTIONS
from counterpoint.hunter.packs.raft.oracles import RULES
from counterpoint.hunter.packs.raft.quorums import QUORUM_RULES
from counterpoint.hunter.packs.raft.view import RaftView
from counterpoint.hunter.simulator.faults import CRASH_FAULTS
from counterpoint.hunter.simulator.oracle import NoPanic, Progress
from counterpoint.hunter.simulator.pack import Pack

PACK = Pack(
    name="raft",
    summary="Raft: one leader replicates one log. Nodes may stop, but never lie.",
    guidance=(
        "Most bugs sit where two features meet: an election with a snapshot, a restart with a change of members, a "
        "read with a change of leader. For each reply, ask what happens if it is from an earlier term, or arrives "
        "twice. For each field, ask whether it is stored before the message that depends on it is sent, and whether "
        "it is reset when the role, the term or the members change. Tiny sizes and limits reach the rare paths."
    ),
    faults=CRASH_FAULTS,
    oracles=(*RULES, *QUORUM_RULES, NoLostWrite, Agreement, Linearizable, NoPanic, Progress),
    view=RaftView,
    actions=ACTIONS,
    probe="write",
    other_probes=("read",),
    growth=("add", "add_learner"),
    messages=(
        *("vote", "vote_reply", "pre_vote", "pre_vote_reply", "append", "append_reply", "heartbeat", "heartbeat_reply"),
        *("snapshot", "timeout_now", "forward", "forward_reply", "read", "read_reply"),
    ),
    rare_messages=("snapshot", "snapshot_reply", "timeout_now"),
    observations={
        "term": "The current term, once it is stored.",
        "role": '"follower", "candidate" or "leader". A pre-candidate is a candidate.',
        "vote": "The node that it voted for in this term, or null.",
        "commit": "The commit index.",
        "log": "[first, start, [[term, command], ...]]: it begins at `first`, and from `start` on is these entries.",
        "match": "At a leader, a list with each node's match index, or null for one that it does not track.",
        "next": "The same for next indexes.",
        "voters": "The nodes that it takes for voters, and in a joint configuration the new ones. "
        "Left out, it is all of them, and members never change.",
        "learners": "The nodes that it takes for members without a vote.",
        "configured": "The index of the last change of members that has taken effect here, or has been refused. "
        "A snapshot must keep it. "
        'With it, the command of each such change in the log is a text that starts with "members".',
        "leads": "A note, a term: it has sent an append, a heartbeat or a snapshot under that term. Once is enough.",
        "own_quorums": "True if in this run a leader may be elected, or commit, without a majority that is observed.",
        "needed": "If a majority is not enough: lists of nodes, of each of which one voter must be running.",
        "joint": "Whether it is in a joint configuration.",
        "outgoing": "In a joint configuration, the old voters, of whom a majority is needed too. "
        "Give it only if the node follows a configuration no sooner than it shows it.",
        "leaving": "Whether it is in a joint configuration that the library must leave without being asked.",
        "altered": "A note, a node: the message that has come from there is no longer what that node handed over. "
        "Or null for a message that still is, for which once is enough.",
    },
    patterns=Path(__file__).parent / "patterns",
)
