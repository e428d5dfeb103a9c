"""A free machine is taken before a lock that another agent takes first."""

from counterpoint.lang import Lock, acquire_any, agent, release, work

machines = [Lock(), Lock()]
registry = Lock()


@agent(count=2)
def builder(i):
    machine = acquire_any(*machines)
    with registry:
        work(f"push-{i}", uses=[machine, registry])
    release(machine)


@agent
def janitor():
    with registry, machines[0]:
        work("prune", uses=[registry, machines[0]])
