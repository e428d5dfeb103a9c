"""A small Raft for the adapter in the manual to drive. MYLIB_BUG plants a bug."""

import os

BUG = os.environ.get("MYLIB_BUG")


class Node:
    def __init__(self, me, size, disk, *, send, store, apply):
        self.me, self.peers = me, [each for each in range(size) if each != me]
        self.send, self.store, self.apply = send, store, apply
        self.term, self.vote, log = disk.get("state", (0, None, [(0, "start")]))
        self.log = [tuple(entry) for entry in log]
        self.role, self.commit, self.waiting = "follower", 0, {}

    def save(self):
        self.store("state", (self.term, None if BUG == "vote_not_stored" else self.vote, list(self.log)))

    def on_timer(self, name):
        if self.role == "leader":
            for peer in self.peers:
                self.replicate(peer)
        elif name == "election":
            self.term, self.vote, self.role, self.votes = self.term + 1, self.me, "candidate", {self.me}
            self.save()
            for peer in self.peers:
                self.send(peer, "vote", ("vote", self.term, self.log[-1][0], len(self.log)))

    def propose(self, command, done=None):
        if self.role == "leader":
            self.log.append((self.term, command))
            self.waiting[command] = done
            self.save()

    def replicate(self, peer):
        start = self.next[peer]
        self.send(peer, "append", ("append", self.term, start, self.log[start - 1][0], self.log[start:], self.commit))

    def receive(self, sender, body):
        kind, term, *details = body
        if term > self.term:
            self.term, self.vote, self.role = term, None, "follower"
            self.save()
        if term == self.term:
            getattr(self, f"on_{kind}")(sender, *details)
        elif kind == "append":
            self.send(sender, "append_reply", ("append_reply", self.term, 0))

    def on_vote(self, sender, last_term, length):
        if self.vote in (None, sender) and (last_term, length) >= (self.log[-1][0], len(self.log)):
            self.vote = sender
            self.save()
            self.send(sender, "vote_reply", ("vote_reply", self.term))

    def on_vote_reply(self, sender):
        if self.role == "candidate":
            self.votes.add(sender)
            if 2 * len(self.votes) > len(self.peers) + 1:
                self.role = "leader"
                self.next, self.held = dict.fromkeys(self.peers, len(self.log)), dict.fromkeys(self.peers, 0)
                self.propose("no-op")
                self.on_timer("heartbeat")

    def on_append(self, sender, start, previous_term, entries, commit):
        if BUG == "panics" and start > len(self.log):
            raise IndexError("append beyond the log")
        self.role, length = "follower", 0
        if start <= len(self.log) and self.log[start - 1][0] == previous_term:
            length, entries = start + len(entries), [tuple(entry) for entry in entries]
            if self.log[start:length] != entries:
                self.log[start:] = entries
                self.save()
            self.advance(min(commit, length - 1))
        self.send(sender, "append_reply", ("append_reply", self.term, length))

    def on_append_reply(self, sender, length):
        if self.role == "leader":
            self.held[sender] = max(self.held[sender], length)
            self.next[sender] = max(self.held[sender], 1)
            index = sorted([len(self.log), *self.held.values()])[len(self.peers) // 2] - 1
            if index > 0 and self.log[index][0] == self.term:
                self.advance(index)

    def advance(self, commit):
        while self.commit < commit:
            self.commit += 1
            command = self.log[self.commit][1]
            self.apply(self.commit, command)
            if done := self.waiting.pop(command, None):
                done()
