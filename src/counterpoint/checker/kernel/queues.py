"""Queues in a packed state. `at` is the offset of a state in `inputs`, and `to` that of one in `outputs`."""

from counterpoint.checker.kernel import records as r
from counterpoint.checker.kernel.memory import Batch, Model


def label_at(m: Model, b: Batch, at: int, queue: int, position: int) -> int:
    slots = m.rows[queue + r.QUEUE_SLOTS]
    if slots + 1 + position >= m.rows[slots]:
        return 0
    bit = m.rows[slots + 1 + position]
    return (b.inputs[at + (bit >> 6)] >> (bit & 63)) & m.rows[queue + r.QUEUE_MASK]


def length(m: Model, b: Batch, at: int, queue: int) -> int:
    position = 0
    while label_at(m, b, at, queue, position):
        position += 1
    return position


def first_not_in(m: Model, b: Batch, at: int, queue: int, skips: int) -> int:
    """The position of the first message that is not skipped, or else the queue's length."""
    position = 0
    while m.rows[skips + label_at(m, b, at, queue, position)]:
        position += 1
    return position


def write(m: Model, b: Batch, to: int, queue: int, position: int, label: int) -> None:
    slots = m.rows[queue + r.QUEUE_SLOTS]
    if slots + 1 + position >= m.rows[slots]:
        b.status[0] = r.QUEUE_SHORT
        b.status[1] = queue
        return
    bit = m.rows[slots + 1 + position]
    word = to + (bit >> 6)
    b.outputs[word] = (b.outputs[word] & ~(m.rows[queue + r.QUEUE_MASK] << (bit & 63))) | (label << (bit & 63))


def drop(m: Model, b: Batch, at: int, to: int, queue: int, count: int) -> None:
    """Remove the first `count` messages."""
    position = 0
    while label_at(m, b, at, queue, position):
        write(m, b, to, queue, position, label_at(m, b, at, queue, position + count))
        position += 1
