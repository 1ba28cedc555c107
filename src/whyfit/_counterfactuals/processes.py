"""A long batch shared among processes, since a search is mostly Python and so holds the GIL.

This process works from the front of the batch, and helpers, once it has proved long, from the back.
It never waits for them, and does whatever they have not done by the time that it gets there. So a
helper that starts slowly, fails or cannot be given the model costs nothing but its help, and any
error is raised here. loky starts them afresh, which is safe with OpenMP, needs no ``__main__``
guard, and carries lambdas.
"""

import math
import pickle
import signal
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar

from joblib.externals import loky
from threadpoolctl import threadpool_limits

from whyfit._parallel import serial_blas, spans, track
from whyfit._settings import current, settings

R = TypeVar("R")

_SECONDS_TIMED = 0.5
_SECONDS_WORTH_HELP = 4.0  # a helper takes about half of that to import and set itself up
_SECONDS_PER_PART = 0.25
_MOST_PARTS = 2_000
_SECONDS_IDLE = 30  # after which a helper ends, should this process have been killed

_task: Callable[[int], Any]  # in a helper


def on_processes(task: Callable[[int], R], items: Sequence[int], description: str) -> dict[int, R]:
    """``{item: task(item)}``. Each helper unpickles `task` once."""
    # The model's own threads would fight the helpers for the cores, and could round otherwise.
    one_thread = threadpool_limits(1, user_api="openmp")
    with one_thread, serial_blas(), closing(_results(task, items)) as results:
        return dict(next(results) for _ in track(items, description))


def _results(
    task: Callable[[int], R], items: Sequence[int]
) -> Generator[tuple[int, R], None, None]:
    """Each item with its result, in any order."""
    started, threads = time.monotonic(), current().threads
    for done, item in enumerate(items, 1):
        yield item, task(item)
        each = (time.monotonic() - started) / done
        left = each * (len(items) - done)
        if threads > 1 and each * done > _SECONDS_TIMED and left > _SECONDS_WORTH_HELP:
            break
    else:
        return
    rest = items[done:]
    size = max(1, int(_SECONDS_PER_PART / each), len(rest) // _MOST_PARTS)
    parts = deque(rest[span] for span in spans(len(rest), size))
    # Helpers start one after another, so more than this would not earn their time back.
    with _helpers(task, parts, min(threads - 1, math.ceil(left**0.5))) as futures:
        while parts:
            if _succeeded(futures[-1]):
                part, future = parts.pop(), futures.pop()
            else:
                part, future = parts.popleft(), futures.popleft()
            for at, item in enumerate(part):
                yield item, future.result()[at] if _succeeded(future) else _alone(task, item)


def _succeeded(future: Future[Any]) -> bool:
    return future.done() and future.exception() is None


@contextmanager
def _helpers(task: Any, parts: deque[Sequence[int]], count: int) -> Iterator[deque[Future[Any]]]:
    """A future for each part. They never finish if no helper can be started."""
    futures: deque[Future[Any]] = deque(Future() for _ in parts)
    with ExitStack() as stack:
        with suppress(Exception):  # pickling can raise anything, and a daemon may have no children
            pickled = bytes(loky.backend.reduction.dumps(task))
            pool = loky.ProcessPoolExecutor(
                count, timeout=_SECONDS_IDLE, initializer=_start, initargs=(pickled,)
            )
            stack.callback(pool.shutdown, kill_workers=True)
            futures = deque(reversed([pool.submit(_run, part) for part in reversed(parts)]))
        yield futures


def _start(pickled: bytes) -> None:
    global _task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which ends us
    warnings.simplefilter("ignore")  # the parent gives the same ones
    with suppress(Exception):  # then every part fails, and the parent does it
        _task = pickle.loads(pickled)
    threadpool_limits(1)


def _run(part: Sequence[int]) -> list[Any]:
    return [_alone(_task, item) for item in part]


def _alone(task: Callable[[int], R], item: int) -> R:
    with settings(threads=1):
        return task(item)
