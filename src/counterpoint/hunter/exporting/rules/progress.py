"""The checks of a healed cluster. They are asked again and again while it heals, and the test passes once they hold."""

from counterpoint.hunter.adapter.python.exported.values import Value, distinct, first, join, last


def success(run: Value, action: Value) -> Value:
    """The first request of this kind that was made after the faults had healed, and succeeded."""
    return first([each for each in run.requests if each.is_probe and each.action == action and each.status == "ok"])


def progress_stalled(run: Value) -> Value:
    if success(run, run.settings.probe) is None:
        return f"no {run.settings.probe} succeeded, {run.settings.waited}"
    return None


def progress_no_read(run: Value) -> Value:
    if success(run, "read") is None:
        return f"no read succeeded, {run.settings.waited}"
    return None


def progress_lagging(run: Value) -> Value:
    write = success(run, run.settings.probe)
    if write is None and run.settings.has_served:
        return progress_stalled(run)
    lagging = [each.name for each in members(run) if not has_caught_up(run, each, write)]
    return f"{join(', ', lagging)} never caught up with the others, {run.settings.waited}" if lagging else None


def progress_unfinished_change(run: Value) -> Value:
    lagging = progress_lagging(run)
    if lagging is not None:
        return lagging
    changing = [each.name for each in members(run) if each.state.leaving]
    return f"{join(', ', changing)} never finished a change of members, {run.settings.waited}" if changing else None


def progress_write_unanswered(run: Value) -> Value:
    return unanswered(run, "write")


def progress_read_unanswered(run: Value) -> Value:
    return unanswered(run, "read")


def unanswered(run: Value, action: Value) -> Value:
    """Healing keeps asking the nodes that were silent when the bug was found."""
    answered = [each.node for each in run.requests if each.is_probe and each.action == action and each.answered]
    silent = [each.name for each in members(run) if each.node in run.settings.silent and each.node not in answered]
    return f"{join(', ', silent)} never answered a {action}, {run.settings.waited}" if silent else None


def reached(run: Value, node: Value) -> Value:
    """The last index that a node has applied or restored since it booted."""
    return last([each.index for each in run.applies if each.node == node.node and each.life == node.life]) or 0


def members(run: Value) -> Value:
    """The running nodes that belong to the cluster, according to all who have applied the most."""
    running = [each for each in run.nodes if each.honest and each.up]
    most = last(distinct([reached(run, each) for each in running]))
    states = [each.state for each in running if reached(run, each) == most and each.state.voters is not None]
    return [node for node in running if all(node.node in each.voters + (each.learners or []) for each in states)]


def has_caught_up(run: Value, node: Value, write: Value) -> bool:
    if write is None:  # Healing makes no request while a member is behind its leader, as that might end the stall.
        leaders = [each.state for each in run.nodes if each.up and each.state.role == "leader"]
        known = last(distinct([node.state.commit or 0, reached(run, node)]))
        return any(each.term == node.state.term and known >= (each.commit or 0) for each in leaders)
    if "execute" in run.settings.observes:  # Without a log, a node must have executed it.
        own = [each for each in run.notes if each.node == node.node and each.life == node.life]
        return any(each.kind == "execute" and each.data == write.args.op for each in own)
    if run.settings.pack == "dag":  # Vertices are applied, so a node must get as far as the one that answered.
        needed = [each.index for each in run.applies if each.node == write.node and each.at < write.answered]
        return all(any(each.node == node.node and each.index >= index for each in run.applies) for index in needed)
    index = first([each.index for each in run.applies if each.command == write.args.op])
    return index is None or reached(run, node) >= index
