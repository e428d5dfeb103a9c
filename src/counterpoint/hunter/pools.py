"""Where jobs run, behind `concurrent.futures`: on this machine, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from counterpoint.errors import CounterpointError
from counterpoint.hunter.targets import Target
from counterpoint.hunter.workers import Workers, dismiss_guest, perform_as_guest

JOBS_MAX = 1_024


class Pool(NamedTuple):
    submit: Callable[..., Future[Any]]
    """Takes the arguments of `Workers.perform`."""
    width: int


@contextmanager
def open_pool(target: Target, *, jobs: int | None, cluster: str | None) -> Iterator[Pool]:
    if jobs is not None and not 1 <= jobs <= JOBS_MAX:
        raise CounterpointError(f"--jobs must be from 1 to {JOBS_MAX:,}.")
    if cluster:
        with _on_cluster(target, cluster, jobs) as pool:
            yield pool
        return
    width = jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    with ThreadPoolExecutor(width) as executor, Workers(target) as workers:  # Each thread only waits for its process.
        perform: Callable[..., Any] = workers.perform
        yield Pool(partial(executor.submit, perform), width)


@contextmanager
def _on_cluster(target: Target, address: str, jobs: int | None) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise CounterpointError("--cluster needs Dask. Install it with `pip install distributed`.") from None
    try:
        client: Any = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise CounterpointError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from None
    hunt = os.urandom(8).hex()
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise CounterpointError(f"The cluster at {address} has no workers. Start some with `dask worker`.")
        executor = client.get_executor(pure=False)
        try:
            yield Pool(partial(executor.submit, perform_as_guest, hunt, target), jobs or threads)
        finally:
            executor.shutdown(wait=False)
            with suppress(Exception):  # A process that is not reached leaves by itself, once it has been idle.
                client.run(dismiss_guest, hunt)
