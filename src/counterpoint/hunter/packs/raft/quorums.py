"""The rules that make any two quorums meet: who is counted, and how the members change (Ongaro, 2014, chapter 4)."""

from collections.abc import Iterator

from counterpoint.hunter.packs.raft.logs import Log, is_change
from counterpoint.hunter.packs.raft.view import Before, RaftView
from counterpoint.hunter.simulator.cluster import Cluster, Node
from counterpoint.hunter.simulator.oracle import Oracle


def _changes(log: Log, start: int, end: int) -> Iterator[int]:
    """The indexes from `start` to `end`, both included, that hold a change of members."""
    for index in range(max(start, log.first), min(end, log.last) + 1):
        if is_change(log.entries[index - log.first][1]):
            yield index


class MatchIsHeld(Oracle[RaftView]):
    """A follower in its leader's term holds the entry at the leader's match index for it."""

    name, grade, needs = "match_is_held", "internal", frozenset({"term", "role", "log", "match"})

    def changed(self, node: Node, before: Before) -> None:
        if node.state["role"] != "leader":
            if "log" in before and self.view.logs[node].has_lost:
                for leader in self.cluster.having("leader"):
                    self._judge(leader, node, "lost")
        elif matches := "match" in before and node.state["match"]:
            old = before["match"] or ()
            for peer, match in enumerate(matches):
                if match and peer != node.number and (not old or old[peer] != match):
                    self._judge(node, self.cluster.nodes[peer], "never_held")

    def _judge(self, leader: Node, follower: Node, how: str) -> None:
        matches, term, log = leader.state.get("match"), leader.state["term"], self.view.logs[follower]
        index = matches and matches[follower.number]
        if not (index and follower.is_up and follower.state.get("term") == term) or index < log.first:
            return
        if log.entries and log.entries[-1][0] > term:  # It has stored a later leader's entries before that term.
            return
        if (wanted := self.view.logs[leader].at(index)) and log.at(index) != wanted:
            self.report(f"{leader} counts {follower} as holding index {index} in term {term}, which it lacks", how=how)


class ElectedByMajority(Oracle[RaftView]):
    """When a node is elected, a majority has reached its term and has not voted for another node in it."""

    name, grade, needs = "elected_by_majority", "internal", frozenset({"term", "role", "vote"})

    def changed(self, node: Node, before: Before) -> None:
        # Not every vote is observed, since a node may give one and go on to a later term in one step.
        term, vote = node.state["term"], node.state.get("vote")
        self.seen[node] = max(term, self.seen.get(node, 0))
        if vote is not None:
            self.seen.setdefault((node, term), set()).add(vote)
        if node.state["role"] == "leader" and ("role" in before or "term" in before):
            backers = {each.number for each in self.cluster.nodes if each is node or self._may_back(each, node, term)}
            if not self.view.make_majority(node, backers, term=term):
                names = ", ".join(f"n{each}" for each in sorted(backers))
                self.report(f"{node} leads term {term}, in which only {names} can have voted for it")

    def _may_back(self, voter: Node, leader: Node, term: int) -> bool:
        is_free = self.seen.get(voter, 0) >= term and leader.number in self.seen.get((voter, term), [leader.number])
        return is_free or voter in self.cluster.crashed_mid_step


class OneChangeAtATime(Oracle[RaftView]):
    """A leader appends a change of members only once the last one is committed, and so held by a majority."""

    name, grade = "one_change_at_a_time", "internal"
    needs = frozenset({"term", "role", "commit", "log", "configured"})

    def changed(self, node: Node, before: Before) -> None:
        if "log" not in before or node.state["role"] != "leader":
            return
        log = self.view.logs[node]
        for index in _changes(log, log.fresh, log.last):
            is_own = log.entries[index - log.first][0] == node.state["term"]
            pending = _changes(log, node.state["commit"] + 1, index - 1) if is_own else ()
            if earlier := next((each for each in pending if not self._may_be_committed(node, each)), None):
                self.report(f"{node} appended a change of members at {index}, and that at {earlier} is not committed")

    def _may_be_committed(self, leader: Node, index: int) -> bool:
        """The commit index that is observed may be the stored one, which can lag."""
        logs, unobserved = self.view.logs, self.cluster.crashed_mid_step
        entry = logs[leader].at(index)
        holders = {node for node, log in logs.items() if log.at(index) == entry or log.first > index} | unobserved
        return self.view.make_majority(leader, {node.number for node in holders}, index=index - 1)


class MembersCurrent(Oracle[RaftView]):
    """A node that stands for election follows each change of members which it knows to be committed."""

    name, grade = "members_current", "internal"
    needs = frozenset({"term", "role", "commit", "log", "voters", "configured"})

    def changed(self, node: Node, before: Before) -> None:
        state = node.state
        if before.get("term") is None or state["role"] == "follower":
            return
        known = before.get("commit", state["commit"])  # What this step commits, it may have heard after it stood.
        is_settled = state["configured"] <= known and not (state.get("joint") or before.keys() & {"voters", "joint"})
        stood = f"{node} stood in term {state['term']}"
        if index := next(_changes(self.view.logs[node], state["configured"] + 1, known), None):
            self.report(f"{stood}, without the change of members committed at {index}", how="unapplied")
        elif state.get("vote") == node.number and node.number not in state["voters"] and is_settled:
            self.report(f"{stood} and voted for itself, although it knew that it is no voter", how="outsider")


class MembersAgree(Oracle[RaftView]):
    """Nodes that follow the same committed entry have the same voters, and that entry is a change of members."""

    name, grade, needs = "members_agree", "internal", frozenset({"commit", "log", "voters", "configured"})

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._commands: dict[int, int | str] = {}
        """What was first seen committed at each index."""

    def changed(self, node: Node, before: Before) -> None:
        state, log = node.state, self.view.logs[node]
        if not state["commit"] or "commit" not in before:
            return
        commit, index = state["commit"], state["configured"]
        for at in range(max((before["commit"] or 0) + 1, log.first), min(commit, log.last) + 1):
            self._commands.setdefault(at, log.entries[at - log.first][1])
        if node.pending or not 0 < index <= commit:  # In a storage call, it may be half way through a change.
            return
        voters, other = self.seen.setdefault(index, (state["voters"], node))
        if not is_change(self._commands.get(index, "members")):
            self.report(f"{node} has its members from index {index}, where no change is committed", how="replaced")
        elif {*voters} - {*state["voters"], other.number} or {*state["voters"]} - {*voters, node.number}:
            # Some libraries always count the node itself.
            self.report(f"{node} and {other} have other voters after the change at index {index}", how="differ")


QUORUM_RULES = (ElectedByMajority, MatchIsHeld, OneChangeAtATime, MembersCurrent, MembersAgree)
