"""The second lock is taken inside a helper."""

from counterpoint.lang import Lock, agent, work

orders = Lock()
stock = Lock()


def reserve():
    with stock:
        work("reserve", uses=[orders, stock])


def annotate():
    with orders:
        work("annotate", uses=[orders, stock])


@agent
def checkout():
    with orders:
        reserve()


@agent
def restocker():
    with stock:
        annotate()
