"""Egalitarian Paxos: the basic protocol of Moraru, Andersen and Kaminsky (SOSP 2013), with its recovery.

It departs from the paper in three places, each for a published reason:

- A replica keeps the ballot of its last vote apart from the one that it has promised (Sutra, arXiv 1906.10917).
- The fast path needs replies that equal the proposal, and not only each other. Otherwise, with three replicas,
  recovery can meet two replies of which either may have been committed.
- Equal sequence numbers within a cycle are ordered by instance (github.com/efficient/epaxos/issues/11).
"""
