"""A pool and a lock are taken in both orders."""

from counterpoint.lang import Lock, Pool, agent, work

gpus = Pool(2)
dataset = Lock()


@agent(count=2)
def trainer(i):
    with gpus:
        with dataset:
            work(f"load-{i}", uses=[gpus, dataset])
        work(f"train-{i}", uses=[gpus])


@agent
def cleaner():
    with (
        dataset,  # Nobody may read meanwhile.
        gpus,
    ):
        work("deduplicate", uses=[gpus, dataset])
