"""Raft's own rules (Ongaro and Ousterhout, 2014, figures 2 and 3). They break long before a client is harmed."""

from typing import Any

from counterpoint.hunter.oracles.monotonic import Monotonic
from counterpoint.hunter.packs.raft.logs import Entry
from counterpoint.hunter.packs.raft.view import Before, RaftView
from counterpoint.hunter.simulator.cluster import Cluster, Node, shown
from counterpoint.hunter.simulator.oracle import Oracle


def _still_leads(node: Node, before: Before) -> bool:
    return "role" not in before and "term" not in before and node.state["role"] == "leader"


def _shown(entry: Entry) -> str:
    return f"{shown(entry[1])} of term {entry[0]}"


class TermMonotonic(Monotonic[RaftView]):
    """A node's term never falls, even across a restart."""

    name, needs = "term_monotonic", frozenset({"term"})
    fell = "{node} went back from term {old} to {new}"
    forgot = "{node} was in term {old}, and restarted in term {new}"


class OneVotePerTerm(Oracle[RaftView]):
    """A node votes for at most one candidate in a term."""

    name, grade, needs = "one_vote_per_term", "internal", frozenset({"term", "vote"})

    def changed(self, node: Node, before: Before) -> None:
        term, vote = node.state["term"], node.state.get("vote")
        if vote is not None and (first := self.seen.setdefault((node, term), vote)) != vote:
            self.report(f"{node} voted for n{first} and then for n{vote} in term {term}")


class OneLeaderPerTerm(Oracle[RaftView]):
    """At most one node ever leads in a term."""

    name, grade, needs = "one_leader_per_term", "internal", frozenset({"term", "role"})

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name == "leads" and (first := self.seen.setdefault((name, data), node)) is not node:
            self.report(f"{first} and {node} both sent a leader's messages in term {data}", how="messages")

    def changed(self, node: Node, before: Before) -> None:
        term = node.state["term"]
        if node.state["role"] == "leader" and (first := self.seen.setdefault(term, node)) is not node:
            self.report(f"{first} and {node} were both elected in term {term}")


class MessagesUnchanged(Oracle[RaftView]):
    """A message stays as it was handed over, however long it waits to be sent."""

    name, grade, needs = "messages_unchanged", "internal", frozenset({"altered"})

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name == "altered" and data is not None:
            self.report(f"n{data} changed a message to {node} after handing it over")


class LogMatching(Oracle[RaftView]):
    """Two entries with the same index and term are the same, and so are all the entries before them."""

    name, grade, needs = "log_matching", "internal", frozenset({"log"})

    def changed(self, node: Node, before: Before) -> None:
        # By induction it is enough that such entries agree on their command, and on the term just before them.
        log, seen = self.view.logs[node], self.seen
        previous = log.at(log.fresh - 1)
        for index, entry in enumerate(log.entries[log.fresh - log.first :], log.fresh):
            command, other = seen.setdefault((index, entry[0]), (entry[1], node))
            if command != entry[1]:
                summary = (
                    f"{node} holds {_shown(entry)} at index {index}, where {other} held {shown(command)} of that term"
                )
                self.report(summary, how="command")
            elif previous and (term := seen.setdefault(("before", index, entry[0]), previous[0])) != previous[0]:
                summary = (
                    f"{node} holds {_shown(entry)} at index {index} after term {previous[0]}, and others after {term}"
                )
                self.report(summary, how="prefix")
            previous = entry


class CommitRule(Oracle[RaftView]):
    """A leader commits only up to an entry of its own term, which a majority has held."""

    name, grade, needs = "commit_rule", "internal", frozenset({"term", "role", "commit", "log"})

    def changed(self, node: Node, before: Before) -> None:
        log, state = self.view.logs[node], node.state
        if "log" in before:
            self.seen[node] = max(log.first, self.seen.get(node, 0))
            for index, entry in enumerate(log.entries[log.fresh - log.first :], log.fresh):
                self.seen.setdefault((index, entry[0]), set()).add(node)
        if "commit" in before and _still_leads(node, before) and state["commit"] > before["commit"]:
            self._judge(node, state["commit"])

    def _judge(self, leader: Node, index: int) -> None:
        if not (entry := self.view.logs[leader].at(index)):
            return
        if entry[0] != (term := leader.state["term"]):
            self.report(
                f"{leader}, leading term {term}, committed up to index {index} of term {entry[0]}", how="older_term"
            )
        elif not self.view.moved or "voters" in self.cluster.description.observes:
            known = self.seen[index, term] | self.cluster.crashed_mid_step  # Those may have stored it unobserved.
            holders = [each for each in self.cluster.nodes if each in known or self.seen.get(each, 0) > index]
            if not self.view.make_majority(leader, {each.number for each in holders}, index=index):
                names = ", ".join(map(str, holders))
                self.report(f"{leader} committed index {index}, which only {names} had ever held", how="no_majority")


class _CommittedRule(Oracle[RaftView]):
    """Keeps, for each index, the entry first seen committed there, with the node that showed it and its term."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._reached: dict[Node, int] = {}

    def booted(self, node: Node) -> None:
        self._reached[node] = 0

    def record(self, node: Node, before: Before) -> range:
        """Return the indexes that the node has committed or rewritten in this step."""
        log = self.view.logs[node]
        start = min(self._reached[node] + 1, log.fresh) if "log" in before else self._reached[node] + 1
        self._reached[node] = end = min(node.state["commit"], log.last)
        indexes = range(max(start, log.first), end + 1)
        for index in indexes:
            if index not in self.seen:
                self.seen[index] = (log.at(index), node.state["term"], node)
        return indexes


class CommitsAgree(_CommittedRule):
    """No two different entries are ever committed at one index."""

    name, grade, needs = "commits_agree", "internal", frozenset({"term", "commit", "log"})

    def changed(self, node: Node, before: Before) -> None:
        for index in self.record(node, before):
            first, _, other = self.seen[index]
            if (entry := self.view.logs[node].at(index)) and entry != first:
                self.report(f"{node} committed {_shown(entry)} at index {index}, and {other} {_shown(first)}")


class LeaderCompleteness(_CommittedRule):
    """A leader holds every entry that was committed in an earlier term."""

    name, grade, needs = "leader_completeness", "internal", frozenset({"term", "role", "commit", "log"})

    def changed(self, node: Node, before: Before) -> None:
        self.record(node, before)
        if node.state["role"] != "leader" or _still_leads(node, before):
            return
        log, term = self.view.logs[node], node.state["term"]
        for index, (entry, committed_by, other) in self.seen.items():
            # That node may have been in a later term than the leader that committed it, which errs on the safe side.
            if committed_by < term and index >= log.first and log.at(index) != entry:
                self.report(
                    f"{node} leads term {term} without {_shown(entry)}, which {other} committed at index {index}"
                )
                return


class CommitMonotonic(Monotonic[RaftView]):
    """While a node runs, its commit index never falls."""

    name, needs = "commit_monotonic", frozenset({"commit"})
    fell = "{node} took its commit index back from {old} to {new}"

    def report_fall(self, node: Node, old: int, new: int) -> None:
        if "log" in node.state and (last := self.view.logs[node].last) < old:
            self.report(f"{node} had committed index {old}, and cut its log back to {last}", how="log_cut")
        else:
            super().report_fall(node, old, new)


class EntriesKept(Oracle[RaftView]):
    """While a node runs, it drops no entry of its present term, with which nothing can conflict."""

    name, grade, needs = "entries_kept", "internal", frozenset({"term", "log"})

    def changed(self, node: Node, before: Before) -> None:
        log, term = self.view.logs[node], node.state["term"]
        (last, last_term), self.seen[node] = self.seen.get(node, (0, 0)), (log.last, log.last_term)
        is_same_life = before.get("log") is not None and "term" not in before
        if is_same_life and log.last < last and last_term == term >= log.last_term:
            self.report(f"{node} cut its log back from {last} to {log.last}, with entries of its own term {term}")


class MatchMonotonic(Oracle[RaftView]):
    """While a node leads, its match index for a follower never falls."""

    name, grade, needs = "match_monotonic", "internal", frozenset({"term", "role", "match"})

    def changed(self, node: Node, before: Before) -> None:
        if before.get("match") and _still_leads(node, before):
            for peer, (old, new) in enumerate(zip(before["match"], node.state["match"], strict=True)):
                if old is not None and new is not None and new < old and peer not in self.view.moved:
                    self.report(f"{node} took its match index for n{peer} back from {old} to {new}")


class NextAboveMatch(Oracle[RaftView]):
    """A leader's next index for a follower is above its match index."""

    name, grade, needs = "next_above_match", "internal", frozenset({"role", "match", "next"})

    def changed(self, node: Node, before: Before) -> None:
        if node.state["role"] != "leader":
            return
        for peer, (match, following) in enumerate(zip(node.state["match"], node.state["next"], strict=True)):
            if match is None or following is None or following > match:
                self.seen.pop((node, peer), None)
            elif self.seen.get((node, peer)) != match:  # Not what is left over from an earlier violation.
                was_broken, self.seen[node, peer] = (node, peer) in self.seen, match
                old = before.get("match")
                if old and old[peer] is not None and old[peer] < match:
                    summary = (
                        f"{node} raised its match index for n{peer} to {match}, and left the next index at {following}"
                    )
                    self.report(summary, how="left_behind")
                elif not was_broken:
                    summary = (
                        f"{node} lowered its next index for n{peer} to {following}, with the match index at {match}"
                    )
                    self.report(summary, how="lowered")


RULES = (
    TermMonotonic,
    OneVotePerTerm,
    OneLeaderPerTerm,
    CommitRule,
    CommitMonotonic,
    EntriesKept,
    MatchMonotonic,
    NextAboveMatch,
    LeaderCompleteness,
    LogMatching,
    MessagesUnchanged,
    CommitsAgree,
)
