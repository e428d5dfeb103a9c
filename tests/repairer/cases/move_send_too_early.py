"""A builder reports before it has built."""

from counterpoint.lang import agent, receive, send, work


@agent(count=2)
def builder(i):
    send(packager, "built")
    work(
        f"build-{i}",
        """Build your half.
        Keep the logs.""",
    )


@agent
def packager():
    for member in builder:
        receive(member, "built")
    work("package", after=["build-0", "build-1"])
