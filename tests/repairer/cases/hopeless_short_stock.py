"""Three takers share two licences."""

from counterpoint.lang import Stock, agent, take, work

licences = Stock(2)


@agent(count=3)
def user(i):
    take(licences)
    work(f"install-{i}")
