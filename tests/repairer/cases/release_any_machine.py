"""A machine from `acquire_any` is kept on `continue`."""

from counterpoint.lang import Lock, acquire_any, agent, release, work

machines = [Lock(), Lock()]


@agent(count=3)
def runner(i):
    for _ in range(2):
        machine = acquire_any(*machines)
        if not work(f"run-{i}", uses=[machine], may_fail=True):
            continue
        release(machine)
        break
