"""Each stage of a group follows the one before."""

from counterpoint.lang import agent, work


@agent(count=4)
def stage(i):
    work(f"stage-{i}", after=[f"stage-{i - 1}"] if i else [])
