"""What the checks of the pack `raft` share.

A state has its node's whole log as `entries`, and `log` is its last change.
"""

from counterpoint.hunter.adapter.python.exported.values import Value, first, last, starts_with


def entry_at(state: Value, index: Value) -> Value:
    return first([each for each in state.now.entries or [] if each.index == index])


def last_index(state: Value) -> Value:
    return state.now.log[0] + len(state.now.entries) - 1


def fresh_entries(state: Value) -> Value:
    """Those that the node has just written."""
    if state.now.log == state.before.log:
        return []
    return [each for each in state.now.entries if each.index >= state.now.log[1]]


def still_leads(state: Value) -> bool:
    return all(each.role == "leader" and each.term == state.now.term for each in [state.before, state.now])


def moved(run: Value, at: Value) -> Value:
    """The requests so far to change the members."""
    changes = ["add", "remove", "add_learner", "demote", "swap"]
    return [each.args for each in run.acts if each.action in changes and each.at < at]


def voters_of(run: Value, state: Value) -> Value:
    return [each.node for each in run.nodes] if state.now.voters is None else state.now.voters


def may_have_reached(run: Value, term: Value, index: Value, at: Value) -> bool:
    """Whether some node had that term by then, and some node that index."""
    states = [each for each in run.states if each.at <= at]
    has_index = index == 0 or any(last_index(each) >= index for each in states if each.now.log is not None)
    has_term = term == 0 or any(each.now.term >= term for each in states if each.now.term is not None)
    return (has_index and has_term) or any(each.mid_step and each.at < at for each in run.crashes)


def skips_a_change(own: Value, state: Value) -> bool:
    """Then the node has had voters that it never showed. In a storage call, it may show an index before its voters."""
    if state.before.configured is None or state.before.configured == state.now.configured:
        return False
    earlier = last([each for each in own if each.at < state.at and changes_any(each, ["configured", "voters"])])
    if earlier.is_storing and earlier.before.voters == earlier.now.voters:
        return True
    between = [entry_at(state, index) for index in range(state.before.configured + 1, state.now.configured)]
    return any(each is None or starts_with(each.command, "members") for each in between)


def changes_any(state: Value, fields: Value) -> bool:
    return any(state.before[each] != state.now[each] for each in fields)


def make_majority(run: Value, state: Value, backers: Value, term: Value, index: Value) -> bool:
    """Whether they do, of any voters that the node has had since that term and index."""
    own = [each for each in run.states if each.node == state.node and each.at <= state.at]
    skips = [each for each in own if skips_a_change(own, each)]
    if state.now.own_quorums or any(may_have_reached(run, term, index, each.at) for each in skips):
        return True
    changes = [each for each in own if each.before.voters and changes_any(each, ["voters", "outgoing"])]
    since = [each.before for each in changes if may_have_reached(run, term, index, each.at)]
    if any(is_quorum(backers, each.voters, each.outgoing) for each in since):
        return True
    return is_quorum(backers, voters_of(run, state), state.now.outgoing)


def is_quorum(backers: Value, voters: Value, outgoing: Value) -> bool:
    halves = [voters, outgoing] if outgoing else [voters]
    return all(2 * len([each for each in half if each in backers]) > len(half) for half in halves)


def state_then(run: Value, node: Value, at: Value) -> Value:
    """What a node had shown by that time, or nothing if it was down."""
    state = last([each for each in run.states if each.node == node and each.at <= at])
    if state is None or any(each.node == node and each.at > state.at and each.at < at for each in run.crashes):
        return None
    return state
