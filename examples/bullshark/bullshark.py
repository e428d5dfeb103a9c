"""Partially synchronous Bullshark (Spiegelman et al., 2022) on a Narwhal DAG (Danezis et al., 2022).

Narwhal: in each round a validator proposes a vertex, which a quorum's votes make a certificate.
Bullshark: every other round has an anchor, and each validator orders its own DAG by them, without any more messages.

There are no workers and no garbage collection. Links are authenticated, and a signature is its signer's number, which
the adapter never forges. Each line that reads `self.bug` plants a bug that was published for another implementation.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

LOOKAHEAD = 3
"""How many rounds beyond its DAG a validator keeps headers for. Their authors send them again."""


@dataclass(frozen=True)
class Vertex:
    round: int
    author: int
    parents: tuple[str, ...]
    """Strong edges: the digests of a quorum of the round before."""
    orphans: tuple[str, ...] = ()
    """Weak edges, to older vertices that nothing else reaches. They get a slow validator's transactions ordered."""
    transactions: tuple[int, ...] = ()

    @cached_property
    def digest(self):
        return sha256(repr(self).encode()).hexdigest()

    @cached_property
    def edges(self):
        return self.parents + self.orphans


class Header(NamedTuple):
    vertex: Vertex


class Vote(NamedTuple):
    digest: str


class Certificate(NamedTuple):
    vertex: Vertex
    signers: frozenset[int]


class Fetch(NamedTuple):
    digests: tuple[str, ...]


class Validator:
    """`host` has `send`, `write` and `sync`, and hears `accepted`, `executed` and `committed`.

    For `eager_rounds` after a commit it does not wait for anchors. That is faster, and safety never rests on waiting.
    """

    def __init__(self, me, size, host, disk, eager_rounds=0, bug="none"):
        self.me, self.size, self.host, self.eager_rounds, self.bug = me, size, host, eager_rounds, bug
        self.peers = [peer for peer in range(size) if peer != me]
        self.f = (size - 1) // 3
        self.quorum = size - self.f
        self.certificates = {}  # By digest. With a vertex, all that it reaches is here.
        self.dag = defaultdict(dict)  # By round and author.
        self.unreached = {}  # The vertices that no other has an edge to.
        self.top = self.complete = 0  # The highest round with any vertex, and the highest with a quorum.
        self.early_certificates, self.early_headers = {}, {}  # These wait for their ancestors.
        self.proposals, self.transactions, self.asked = {}, [], set()
        self.timed_out = False
        self._recover(disk)

    def start(self):
        if self.latest and self.latest.digest not in self.certificates:
            self._seek_votes(self.latest)
        self._advance()

    def _recover(self, disk):
        def stored(kind):
            return [value for key, value in disk.items() if key.startswith(kind)]

        for certificate in sorted(stored("certificate/"), key=lambda each: each.vertex.round):
            self._link(certificate)
        self.voted = {(vertex.round, vertex.author): vertex for vertex in stored("vote/")}
        self.latest = disk.get("proposal")
        commits = sorted(stored("commit/"), key=lambda commit: commit[-1].round)
        self.anchors = [commit[-1] for commit in commits]
        self.sequence = [vertex for commit in commits for vertex in commit]
        self.ordered = {vertex.digest for vertex in self.sequence}
        self.executed = disk.get("executed", 0)
        if self.bug == "restart_reloads_committed":
            self.ordered = {vertex.digest for vertex in self.sequence if vertex.round < self.committed}
        if self.bug == "restart_skips_unexecuted":
            self.executed = len(self.sequence)

    @property
    def round(self):
        return self.latest.round if self.latest else 0

    @property
    def committed(self):
        return self.anchors[-1].round if self.anchors else 0

    def submit(self, transaction):
        self.transactions.append(transaction)

    def receive(self, sender, message):
        match message:
            case Header(vertex) if vertex.author == sender:
                self._on_header(vertex)
            case Vote(digest) if digest in self.proposals:
                self._on_vote(sender, digest)
            case Certificate(vertex, signers) if len(signers) >= self.quorum:
                self._on_certificate(sender, message)
            case Fetch(digests):
                for digest in digests:
                    if digest in self.certificates:
                        self.host.send(sender, self.certificates[digest])

    def timeout(self):
        """Stop waiting for the anchor. If that does not help, something was lost, so say and ask all again."""
        stuck_in, self.timed_out, self.asked = self.round, True, set()
        self._advance()
        if self.round > stuck_in:
            return
        if self.latest.digest in self.certificates:
            self._broadcast(self.certificates[self.latest.digest])
        for vertex, voters in self.proposals.values():
            self._broadcast(Header(vertex), but=voters)
        if missing := self._missing(*(each.vertex for each in self.early_certificates.values())):
            self._broadcast(Fetch(missing))

    # Narwhal: build the DAG.

    def _propose(self, round):
        parents = tuple(vertex.digest for vertex in self.dag[round - 1].values())
        orphans = tuple(digest for digest, vertex in self.unreached.items() if vertex.round < round - 1)
        self.latest = Vertex(round, self.me, parents, orphans, tuple(self.transactions))
        self.transactions, self.timed_out = [], False
        self._store("proposal", self.latest)  # Or it might propose another for this round after a restart.
        self._seek_votes(self.latest)

    def _seek_votes(self, vertex):
        self.proposals[vertex.digest] = (vertex, {self.me})
        self._broadcast(Header(vertex))

    def _on_header(self, vertex):
        slot = (vertex.round, vertex.author)
        if self._holds(vertex.edges):
            if self._is_well_formed(vertex) and self.voted.setdefault(slot, vertex) == vertex:
                self._store(f"vote/{vertex.round}/{vertex.author}", vertex)
                self.host.send(vertex.author, Vote(vertex.digest))
            return
        if vertex.round <= self.top + LOOKAHEAD or self.bug == "far_future_flood":
            self.early_headers[slot] = vertex
        self._fetch(vertex.author, vertex)

    def _is_well_formed(self, vertex):
        if vertex.round <= 1:
            return vertex.round == 1 and not vertex.edges
        before = {each.digest for each in self.dag[vertex.round - 1].values()}
        are_older = all(self.certificates[digest].vertex.round < vertex.round - 1 for digest in vertex.orphans)
        return len(set(vertex.parents)) >= self.quorum and before.issuperset(vertex.parents) and are_older

    def _on_vote(self, sender, digest):
        vertex, voters = self.proposals[digest]
        voters.add(sender)
        if len(voters) >= self.quorum:
            del self.proposals[digest]
            self._broadcast(certificate := Certificate(vertex, frozenset(voters)))
            self._on_certificate(self.me, certificate)

    def _on_certificate(self, sender, certificate):
        vertex = certificate.vertex
        if vertex.digest in self.certificates:
            return
        self.early_certificates[vertex.digest] = certificate
        if not self._holds(vertex.edges):
            self._fetch(sender, vertex)
            return
        for each in sorted(self.early_certificates.values(), key=lambda each: each.vertex.round):
            if self._holds(each.vertex.edges):
                self._accept(self.early_certificates.pop(each.vertex.digest))
        for slot, header in list(self.early_headers.items()):
            if self._holds(header.edges):
                self._on_header(self.early_headers.pop(slot))
        self._try_committing()
        self._advance()

    def _accept(self, certificate):
        vertex = certificate.vertex
        self.host.write(f"certificate/{vertex.digest}", certificate)
        self._link(certificate)
        self.host.accepted(vertex)

    def _link(self, certificate):
        vertex = certificate.vertex
        self.certificates[vertex.digest] = certificate
        self.dag[vertex.round][vertex.author] = self.unreached[vertex.digest] = vertex
        for digest in vertex.edges:
            self.unreached.pop(digest, None)
        self.top = max(self.top, vertex.round)
        if len(self.dag[vertex.round]) >= self.quorum:
            self.complete = max(self.complete, vertex.round)

    def _holds(self, digests):
        return all(map(self.certificates.__contains__, digests))

    def _missing(self, *vertices):
        edges = dict.fromkeys(digest for vertex in vertices for digest in vertex.edges)
        return tuple(each for each in edges if each not in self.certificates and each not in self.early_certificates)

    def _fetch(self, holder, vertex):
        # Siblings share their parents. To ask for each of them would multiply the requests with every round.
        if missing := tuple(digest for digest in self._missing(vertex) if (holder, digest) not in self.asked):
            self.asked.update((holder, digest) for digest in missing)
            self.host.send(holder, Fetch(missing))

    def _store(self, key, value):
        self.host.write(key, value)
        self.host.sync()

    def _broadcast(self, message, but=()):
        for peer in self.peers:
            if peer not in but:
                self.host.send(peer, message)

    # Bullshark: pace the rounds, and order the DAG.

    def _is_anchor_round(self, round):
        return round % 2 == 1

    def leads(self):
        return self._is_anchor_round(self.round) and self._leader(self.round) == self.me

    def _leader(self, round):
        return round // 2 % self.size

    def _anchor(self, round):
        return self.dag[round].get(self._leader(round))

    def _votes(self, round):
        anchor = self._anchor(round)
        return sum(anchor.digest in vertex.parents for vertex in self.dag[round + 1].values()) if anchor else 0

    def _advance(self):
        if self.complete > self.round:  # It has fallen behind, and joins the others in their round.
            self._propose(self.complete)
        is_eager = self.round <= self.committed + self.eager_rounds
        if self.complete == self.round and (is_eager or self.timed_out or self._is_settled(self.round)):
            self._propose(self.round + 1)

    def _is_settled(self, round):
        """Whether to wait any longer could not help an anchor to commit."""
        if self._is_anchor_round(round):
            return self._anchor(round) is not None
        votes = self._votes(round - 1)
        return votes > self.f or len(self.dag[round]) - votes >= self.quorum

    def _try_committing(self):
        """Any quorum of parents takes in one of f + 1 votes, so every later anchor has a path to one that has them.
        It is thus enough to find the newest, and to walk back from there."""
        rounds = filter(self._is_anchor_round, range(self.top - 1, self.committed, -1))
        if (round := next((each for each in rounds if self._votes(each) > self.f), None)) is None:
            return
        chain, undecided = [self._anchor(round)], range(round - 2, self.committed, -2)
        if self.bug == "walk_back_off_by_one":
            undecided = range(round - 1, self.committed + 1, -2)
        for earlier in undecided:
            # With no path to it, nobody can have committed it, and it is safe to skip.
            if (anchor := self._anchor(earlier)) and self._has_strong_path(chain[-1], anchor):
                chain.append(anchor)
        for anchor in reversed(chain):
            self._order_history(anchor)

    def _has_strong_path(self, later, earlier):
        reached = {later.digest}
        for _ in range(later.round - earlier.round):
            reached = {parent for digest in reached for parent in self.certificates[digest].vertex.parents}
        return earlier.digest in reached

    def _order_history(self, anchor):
        commit, pending = [], [anchor.digest]
        while pending:
            if (digest := pending.pop()) not in self.ordered:
                self.ordered.add(digest)
                commit.append(self.certificates[digest].vertex)
                pending += commit[-1].edges
        commit.sort(key=lambda vertex: (vertex.round, vertex.author))
        self._store(f"commit/{anchor.round}", tuple(commit))
        self.anchors.append(anchor)
        self.sequence += commit

    def execute(self):
        """Hand the application what has been ordered. After a crash it may get some again, under the same indexes."""
        while self.executed < len(self.sequence):
            vertex = self.sequence[self.executed]
            self.executed += 1
            self.host.executed(self.executed, vertex)
            if vertex in self.anchors:
                self.host.committed(vertex)
            self.host.write("executed", self.executed)
