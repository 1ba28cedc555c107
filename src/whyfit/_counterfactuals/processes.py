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
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Any, TypeVar

from joblib.externals import loky
from threadpoolctl import threadpool_limits

from whyfit._parallel import serial_blas, spans, track
from whyfit._settings import current, settings

R = TypeVar("R")

_SECONDS_TIMED = 0.5
_SECONDS_WORTH_HELP = 4.0  # a helper takes about half of that to import and set itself up
_SECONDS_PER_PART = 0.5
_SECONDS_IDLE = 20  # after which a helper ends, should this process have been killed

_task: Callable[[int], Any]  # in a helper


def on_processes(task: Callable[[int], R], items: Sequence[int], description: str) -> dict[int, R]:
    """``{item: task(item)}``. Each helper unpickles `task` once."""
    if len(items) < 2:
        return {item: task(item) for item in items}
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
    rest, size = items[done:], math.ceil(_SECONDS_PER_PART / each)
    parts, waiting = [rest[span] for span in spans(len(rest), size)], set(rest)
    # Helpers start one after another, so more than this would not earn their time back.
    with closing(_Helpers(task, min(threads - 1, math.ceil(left**0.5)))) as helpers:
        for item in rest:
            if item in waiting:
                found = helpers.exchange(parts)
                if item not in found:
                    found[item] = _alone(task, item)
                yield from (pair for pair in found.items() if pair[0] in waiting)
                waiting.difference_update(found)


class _Helpers:
    """Processes that each have a part in hand and one in reserve."""

    def __init__(self, task: Callable[[int], Any], count: int) -> None:
        self._pool, self._room = None, 2 * count
        self._sent: set[Future[dict[int, Any]]] = set()
        with suppress(Exception):  # pickling can raise anything
            pickled = bytes(loky.backend.reduction.dumps(task))
            self._pool = loky.ProcessPoolExecutor(
                count, timeout=_SECONDS_IDLE, initializer=_start, initargs=(pickled,)
            )

    def exchange(self, parts: list[Sequence[int]]) -> dict[int, Any]:
        """Take what is ready, and hand out more parts from the end of the list."""
        ready, self._sent = wait(self._sent, timeout=0)
        try:
            while self._pool is not None and parts and len(self._sent) < self._room:
                self._sent.add(self._pool.submit(_run, parts.pop()))
        except Exception:  # a helper has died, or this process may have no children
            self._room = 0
        each = (future.result() for future in ready if future.exception() is None)
        return {item: result for results in each for item, result in results.items()}

    def close(self) -> None:
        if self._pool is not None:
            # loky's thread fails if it is stopped before it has queued every part.
            deadline = time.monotonic() + 1
            while time.monotonic() < deadline and not all(
                f.running() or f.done() for f in self._sent
            ):
                time.sleep(0.001)
            self._pool.shutdown(kill_workers=True)


def _start(pickled: bytes) -> None:
    global _task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which ends us
    warnings.simplefilter("ignore")  # the parent gives the same ones
    with suppress(Exception):  # then every part fails, and the parent does it
        _task = pickle.loads(pickled)
    threadpool_limits(1)


def _run(part: Sequence[int]) -> dict[int, Any]:
    return {item: _alone(_task, item) for item in part}


def _alone(task: Callable[[int], R], item: int) -> R:
    with settings(threads=1):
        return task(item)
