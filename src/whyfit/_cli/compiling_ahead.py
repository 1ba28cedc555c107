"""On a first report, a second process compiles the kernels that are needed after the first fit.

numba compiles on one core, and holds a lock meanwhile. The processes meet in its cache on disk.
On two cores a first `whyfit demo` takes 14 s with this, and 24 s without.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core import event

import whyfit
from whyfit._files import cleaning_up
from whyfit._settings import current


class _Starter(event.Listener):  # type: ignore[misc]
    """numba tells it of each kernel that was not in the cache."""

    process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.process is None and current().threads > 1:
            # -P keeps the user's folder off the import path.
            command = [sys.executable, "-P", "-m", __name__]
            quiet = subprocess.DEVNULL
            self.process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, _: Any) -> None:
        pass

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Whatever the other process fails to compile is compiled here, as it would be without it."""
    starter = _Starter()
    with cleaning_up(starter.stop), event.install_listener("numba:compile", starter):
        yield


def rehearse() -> list[Any]:
    """On a small table: the additive fit, the report's last steps, then those for a booster."""
    X = np.random.default_rng(0).normal(size=(400, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    p = whyfit.Predictor(whyfit.fit_additive(X[100:], y[100:]), X[100:])
    return [
        whyfit.counterfactuals(p, X[[y.argmin()]], goal=(0, None), n=1),
        whyfit.permutation_importance(p, X[:100], y[:100]),
        whyfit.h_statistic(p, pairwise=True),
        whyfit.partial_dependence(p, "x0"),
    ]


if __name__ == "__main__":
    with whyfit.settings(threads=1):
        rehearse()
