"""Three services take overlapping locks, one of them in the other order."""

from counterpoint.lang import Lock, agent, work

db = Lock()
cache = Lock()
index = Lock()


@agent
def importer():
    with db, cache:
        work("import", uses=[db, cache])


@agent
def warmer():
    with cache, index:
        work("warm", uses=[cache, index])


@agent
def indexer():
    with index:  # The index is what matters here.
        work("scan", uses=[index])
        # Only now is the database needed.
        with db:
            work("reindex", uses=[index, db])
