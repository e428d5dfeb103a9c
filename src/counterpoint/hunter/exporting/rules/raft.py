"""The checks of the pack `raft`."""

from counterpoint.hunter.adapter.python.exported.values import Value, distinct, first, join, last, starts_with
from counterpoint.hunter.exporting.rules.common import crashed_midway, falls, forgotten, notes_of, shown
from counterpoint.hunter.exporting.rules.raft_view import (
    entry_at,
    fresh_entries,
    last_index,
    make_majority,
    moved,
    state_then,
    still_leads,
)


def shown_entry(entry: Value) -> Value:
    return f"{shown(entry.command)} of term {entry.term}"


def term_monotonic_falls(run: Value) -> Value:
    return first([f"{it.name} went back from term {it.before.term} to {it.now.term}" for it in falls(run, "term")])


def term_monotonic_forgotten(run: Value) -> Value:
    loss = forgotten(run, "term")
    return None if loss is None else f"{loss[0]} was in term {loss[1]}, and restarted in term {loss[2]}"


def one_vote_per_term(run: Value) -> Value:
    votes = [each for each in run.states if each.now.vote is not None]
    for state in votes:
        vote = first([each.now.vote for each in votes if each.node == state.node and each.now.term == state.now.term])
        if vote != state.now.vote:
            return f"{state.name} voted for n{vote} and then for n{state.now.vote} in term {state.now.term}"
    return None


def one_leader_per_term(run: Value) -> Value:
    leaders = [each for each in run.states if each.now.role == "leader"]
    for state in leaders:
        other = first([each for each in leaders if each.now.term == state.now.term])
        if other.node != state.node:
            return f"{other.name} and {state.name} were both elected in term {state.now.term}"
    return None


def one_leader_per_term_messages(run: Value) -> Value:
    for note in notes_of(run, "leads"):
        other = first([each for each in notes_of(run, "leads") if each.data == note.data])
        if other.node != note.node:
            return f"{other.name} and {note.name} both sent a leader's messages in term {note.data}"
    return None


def messages_unchanged(run: Value) -> Value:
    altered = [each for each in notes_of(run, "altered") if each.data is not None]
    return first([f"n{each.data} changed a message to {each.name} after handing it over" for each in altered])


def first_holder(run: Value, entry: Value, needs_previous: Value) -> Value:
    """The first state that wrote an entry of this index and term."""
    for state in run.states:
        is_written = any(each.index == entry.index and each.term == entry.term for each in fresh_entries(state))
        if is_written and not (needs_previous and entry_at(state, entry.index - 1) is None):
            return state
    return None


def log_matching_command(run: Value) -> Value:
    for state in run.states:
        for entry in fresh_entries(state):
            other = first_holder(run, entry, False)
            command = entry_at(other, entry.index).command
            if command != entry.command:
                theirs = f"{other.name} held {shown(command)} of that term"
                return f"{state.name} holds {shown_entry(entry)} at index {entry.index}, where {theirs}"
    return None


def log_matching_prefix(run: Value) -> Value:
    for state in run.states:
        for entry in [each for each in fresh_entries(state) if each.index > state.now.log[0]]:
            own = entry_at(state, entry.index - 1).term
            theirs = entry_at(first_holder(run, entry, True), entry.index - 1).term
            if own != theirs:
                after = f"after term {own}, and others after {theirs}"
                return f"{state.name} holds {shown_entry(entry)} at index {entry.index} {after}"
    return None


def commits_by_leaders(run: Value) -> Value:
    raised = [each for each in run.states if still_leads(each) and each.now.commit > each.before.commit]
    return [each for each in raised if entry_at(each, each.now.commit) is not None]


def commit_rule_older_term(run: Value) -> Value:
    for state in commits_by_leaders(run):
        entry = entry_at(state, state.now.commit)
        if entry.term != state.now.term:
            committed = f"committed up to index {entry.index} of term {entry.term}"
            return f"{state.name}, leading term {state.now.term}, {committed}"
    return None


def commit_rule_no_majority(run: Value) -> Value:
    shows_voters = "voters" in run.settings.observes
    for state in [each for each in commits_by_leaders(run) if shows_voters or not moved(run, each.at)]:
        entry = entry_at(state, state.now.commit)
        holders = [each.node for each in run.nodes if may_have_held(run, each.node, entry, state.at)]
        if entry.term == state.now.term and not make_majority(run, state, holders, 0, entry.index):
            names = join(", ", [f"n{each}" for each in holders])
            return f"{state.name} committed index {entry.index}, which only {names} had ever held"
    return None


def may_have_held(run: Value, node: Value, entry: Value, at: Value) -> bool:
    for state in [each for each in run.states if each.node == node and each.at <= at and each.now.log is not None]:
        held = entry_at(state, entry.index)
        if state.now.log[0] > entry.index or (held is not None and held.term == entry.term):
            return True
    return crashed_midway(run, node, at)


def committed_entries(state: Value) -> Value:
    return [each for each in state.now.entries or [] if each.index <= state.now.commit]


def first_committer(run: Value, index: Value) -> Value:
    """The first state in which a node holds a committed entry at this index."""
    for state in run.states:
        if state.now.log is not None and index <= state.now.commit and entry_at(state, index) is not None:
            return state
    return None


def commits_agree(run: Value) -> Value:
    for state in [each for each in run.states if each.now.commit != each.before.commit or fresh_entries(each)]:
        for entry in committed_entries(state):
            other = first_committer(run, entry.index)
            if entry_at(other, entry.index) != entry:
                theirs = f"{other.name} {shown_entry(entry_at(other, entry.index))}"
                return f"{state.name} committed {shown_entry(entry)} at index {entry.index}, and {theirs}"
    return None


def leader_completeness(run: Value) -> Value:
    for leader in [each for each in run.states if each.now.role == "leader" and not still_leads(each)]:
        highest = last(distinct([each.now.commit or 0 for each in run.states if each.at <= leader.at]))
        for index in range(leader.now.log[0], highest + 1):
            other = first_committer(run, index)
            is_earlier = other is not None and other.at <= leader.at and other.now.term < leader.now.term
            if is_earlier and entry_at(leader, index) != entry_at(other, index):
                lost = f"{shown_entry(entry_at(other, index))}, which {other.name} committed at index {index}"
                return f"{leader.name} leads term {leader.now.term} without {lost}"
    return None


def is_log_cut(state: Value) -> bool:
    return state.now.log is not None and last_index(state) < state.before.commit


def commit_monotonic_falls(run: Value) -> Value:
    for state in [each for each in falls(run, "commit") if not is_log_cut(each)]:
        return f"{state.name} took its commit index back from {state.before.commit} to {state.now.commit}"
    return None


def commit_monotonic_log_cut(run: Value) -> Value:
    for state in [each for each in falls(run, "commit") if is_log_cut(each)]:
        return f"{state.name} had committed index {state.before.commit}, and cut its log back to {last_index(state)}"
    return None


def match_monotonic(run: Value) -> Value:
    for state in [each for each in run.states if still_leads(each) and each.before.match]:
        for peer in range(len(state.now.match)):
            old = state.before.match[peer]
            new = state.now.match[peer]
            is_moved = any(each.peer == peer or each.old_peer == peer for each in moved(run, state.at))
            if old is not None and new is not None and new < old and not is_moved:
                return f"{state.name} took its match index for n{peer} back from {old} to {new}"
    return None


def is_next_too_low(fields: Value, peer: Value) -> bool:
    if fields.role != "leader" or fields.match[peer] is None or fields.next[peer] is None:
        return False
    return not fields.next[peer] > fields.match[peer]


def has_raised_match(state: Value, peer: Value) -> bool:
    old = state.before.match[peer] if state.before.match else None
    return old is not None and old < state.now.match[peer]


def next_above_match_left_behind(run: Value) -> Value:
    for state in run.states:
        for peer in range(len(run.nodes)):
            if is_next_too_low(state.now, peer) and has_raised_match(state, peer):
                raised = f"raised its match index for n{peer} to {state.now.match[peer]}"
                return f"{state.name} {raised}, and left the next index at {state.now.next[peer]}"
    return None


def next_above_match_lowered(run: Value) -> Value:
    for state in run.states:
        for peer in range(len(run.nodes)):
            is_new = is_next_too_low(state.now, peer) and not is_next_too_low(state.before, peer)
            if is_new and not has_raised_match(state, peer):
                lowered = f"lowered its next index for n{peer} to {state.now.next[peer]}"
                return f"{state.name} {lowered}, with the match index at {state.now.match[peer]}"
    return None


def false_match(leader: Value, follower: Value) -> Value:
    if leader is None or follower is None or leader.now.role != "leader" or leader.node == follower.node:
        return None
    index = leader.now.match[follower.node] if leader.now.match else None
    if not index or follower.now.term != leader.now.term or index < follower.now.log[0]:
        return None
    if follower.now.entries and last(follower.now.entries).term > leader.now.term:  # Those of a later leader.
        return None
    if entry_at(leader, index) is None or entry_at(leader, index) == entry_at(follower, index):
        return None
    return f"{leader.name} counts {follower.name} as holding index {index} in term {leader.now.term}, which it lacks"


def match_is_held_never_held(run: Value) -> Value:
    for leader in [each for each in run.states if each.now.role == "leader" and each.now.match]:
        for peer in range(len(run.nodes)):
            if not leader.before.match or leader.before.match[peer] != leader.now.match[peer]:
                summary = false_match(leader, state_then(run, peer, leader.at))
                if summary is not None:
                    return summary
    return None


def match_is_held_lost(run: Value) -> Value:
    for follower in [each for each in run.states if each.now.log != each.before.log and each.now.role != "leader"]:
        if not follower.before.entries or follower.now.log[1] <= last(follower.before.entries).index:
            for node in run.nodes:
                summary = false_match(state_then(run, node.node, follower.at), follower)
                if summary is not None:
                    return summary
    return None


def elected_by_majority(run: Value) -> Value:
    for leader in [each for each in run.states if each.now.role == "leader" and not still_leads(each)]:
        backers = [each.node for each in run.nodes if each.node == leader.node or may_back(run, each.node, leader)]
        if not make_majority(run, leader, backers, leader.now.term, 0):
            names = join(", ", [f"n{each}" for each in backers])
            return f"{leader.name} leads term {leader.now.term}, in which only {names} can have voted for it"
    return None


def may_back(run: Value, voter: Value, leader: Value) -> bool:
    """Not every vote is observed. It is enough to have reached the term, and voted for no other node in it."""
    states = [each.now for each in run.states if each.node == voter and each.at <= leader.at]
    votes = [each.vote for each in states if each.term == leader.now.term and each.vote is not None]
    if leader.node in votes or crashed_midway(run, voter, leader.at):
        return True
    return not votes and any(each.term >= leader.now.term for each in states)


def changes_of_members(entries: Value) -> Value:
    return [each for each in entries or [] if starts_with(each.command, "members")]


def holds_then(run: Value, node: Value, entry: Value, at: Value) -> bool:
    state = last([each for each in run.states if each.node == node and each.at <= at])
    if state is None or state.now.log is None:
        return crashed_midway(run, node, at)
    return entry_at(state, entry.index) == entry or state.now.log[0] > entry.index or crashed_midway(run, node, at)


def may_be_committed(run: Value, leader: Value, entry: Value) -> bool:
    """The commit index that is observed may be the stored one, which can lag."""
    holders = [each.node for each in run.nodes if holds_then(run, each.node, entry, leader.at)]
    return make_majority(run, leader, holders, 0, entry.index - 1)


def one_change_at_a_time(run: Value) -> Value:
    for state in [each for each in run.states if each.now.role == "leader"]:
        for entry in [each for each in changes_of_members(fresh_entries(state)) if each.term == state.now.term]:
            changes = [each for each in changes_of_members(state.now.entries) if each.index > state.now.commit]
            pending = [each.index for each in changes if not may_be_committed(run, state, each)]
            if any(each < entry.index for each in pending):
                appended = f"appended a change of members at {entry.index}"
                return f"{state.name} {appended}, and that at {first(pending)} is not committed"
    return None


def candidacies(run: Value) -> Value:
    """The states in which a running node has begun a term, and not as a follower."""
    moves = [each for each in run.states if each.before.term is not None and each.now.term != each.before.term]
    return [each for each in moves if each.now.role != "follower"]


def missed_change(state: Value) -> Value:
    """What this step commits, the node may have heard of only after it stood."""
    known = [each.index for each in changes_of_members(state.now.entries) if each.index <= state.before.commit]
    return first([each for each in known if each > state.now.configured])


def members_current_unapplied(run: Value) -> Value:
    for state in [each for each in candidacies(run) if missed_change(each)]:
        without = f"without the change of members committed at {missed_change(state)}"
        return f"{state.name} stood in term {state.now.term}, {without}"
    return None


def members_current_outsider(run: Value) -> Value:
    for state in [each for each in candidacies(run) if each.now.vote == each.node and not missed_change(each)]:
        is_same = state.now.voters == state.before.voters and state.now.joint == state.before.joint
        is_settled = is_same and not state.now.joint and state.now.configured <= state.before.commit
        if is_settled and state.node not in state.now.voters:
            stood = f"{state.name} stood in term {state.now.term}"
            return f"{stood} and voted for itself, although it knew that it is no voter"
    return None


def settled_states(run: Value) -> Value:
    """Those with a new commit index, no storage call under way, and members from a committed index."""
    raised = [each for each in run.states if each.now.commit != each.before.commit and not each.is_storing]
    return [each for each in raised if each.now.configured > 0 and each.now.configured <= each.now.commit]


def has_replaced_members(run: Value, state: Value) -> bool:
    index = state.now.configured
    passing = [each for each in run.states if (each.before.commit or 0) < index and index <= each.now.commit]
    other = first([each for each in passing if each.at <= state.at and entry_at(each, index) is not None])
    return other is not None and not changes_of_members([entry_at(other, index)])


def members_agree_replaced(run: Value) -> Value:
    for state in [each for each in settled_states(run) if has_replaced_members(run, each)]:
        return f"{state.name} has its members from index {state.now.configured}, where no change is committed"
    return None


def has_more_voters(state: Value, other: Value) -> bool:
    """Some libraries always count the node itself."""
    return any(each != state.node and each not in other.now.voters for each in state.now.voters)


def members_agree_differ(run: Value) -> Value:
    for state in [each for each in settled_states(run) if not has_replaced_members(run, each)]:
        other = first([each for each in settled_states(run) if each.now.configured == state.now.configured])
        if has_more_voters(state, other) or has_more_voters(other, state):
            return f"{state.name} and {other.name} have other voters after the change at index {state.now.configured}"
    return None


def last_term(run: Value, state: Value, at: Value) -> Value:
    """Of the last entry that its node had held by that time, even if it was compacted since."""
    own = [each for each in run.states if each.node == state.node and each.life == state.life and each.at <= at]
    return last([last(each.now.entries).term for each in own if each.now.entries]) or 0


def entries_kept(run: Value) -> Value:
    for state in [each for each in run.states if each.before.log is not None and each.now.term == each.before.term]:
        old = state.before.log[0] + len(state.before.entries) - 1
        was_own = last_index(state) < old and last_term(run, state, state.at - 1) == state.now.term
        if was_own and last_term(run, state, state.at) <= state.now.term:
            cut = f"cut its log back from {old} to {last_index(state)}"
            return f"{state.name} {cut}, with entries of its own term {state.now.term}"
    return None
