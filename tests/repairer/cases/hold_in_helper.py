"""A helper writes without the lock."""

from counterpoint.lang import Lock, agent, work

notes = Lock()


def record(name):
    work(name, "Append to the notes.", uses=[notes])


@agent(count=3)
def researcher(i):
    work(f"search-{i}")
    record(f"note-{i}")
