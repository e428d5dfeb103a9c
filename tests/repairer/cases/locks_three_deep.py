"""Three nested locks, in three rotations."""

from counterpoint.lang import Lock, agent, work

a, b, c = Lock(), Lock(), Lock()


@agent
def one():
    with a:
        work("one-a", uses=[a])
        with b:
            work("one-b", uses=[a, b])
            with c:
                work("one-c", uses=[a, b, c])


@agent
def two():
    with c:
        work("two-c", uses=[c])
        with b:
            work("two-b", uses=[b, c])
            with a:
                work("two-a", uses=[a, b, c])
