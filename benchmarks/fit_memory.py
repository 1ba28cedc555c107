"""Peak memory of `whyfit fit`, against ten times the table's float64 matrix plus 500 MB.

Usage: python benchmarks/fit_memory.py [TABLE[:TARGET] ...], such as `flights:two`. It needs Linux.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import describe_machine, print_header, print_row, real_table, timed

MB = 2**20
# A child's peak starts at its parent's size, so the command runs under a small parent.
WATCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def texts(rows, columns):
    """Columns of 100 levels each, of which two matter."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 100, (rows, columns))
    levels = [f"k{at}" for at in range(100)]
    X = pd.DataFrame(
        {f"code{at}": pd.Categorical.from_codes(own, levels) for at, own in enumerate(codes.T)}
    )
    return X, codes[:, 0] % 2 + codes[:, 1] / 100 + rng.normal(size=rows)


def numbers(rows, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    y = X["x0"] + X["x1"] + rng.normal(size=rows)
    return X.mask(rng.random(X.shape) < 0.05), y


def flights():
    table = real_table("nycflights13/flights").dropna(subset="arr_delay")
    return table.drop(columns="arr_delay"), table["arr_delay"].to_numpy()


TABLES = {
    "texts": lambda: texts(120_000, 12),
    "wide-texts": lambda: texts(110_000, 40),
    "long-texts": lambda: texts(1_200_000, 12),
    "numbers": lambda: numbers(1_000_000, 20),
    "flights": flights,
}
TARGETS = {
    "amount": lambda y: np.round(y, 2),
    "two": lambda y: np.where(y > np.median(y), "high", "low"),
    "five": lambda y: pd.qcut(y, 5, list("abcde")),
}


def measure(X, y, folder):
    data = Path(folder) / "rows.csv"
    X.assign(y=y).to_csv(data, index=False)
    fit = [Path(sys.executable).with_name("whyfit"), "fit", data, "--target", "y"]
    line = [sys.executable, "-c", WATCHER, *fit]
    seconds, peak = timed(lambda: subprocess.check_output(line, cwd=folder), repeats=1)
    matrix = 8 * len(X) * (X.shape[1] + 1) / MB
    sizes = data.stat().st_size / MB, matrix, 10 * matrix + 500, int(peak) / 1024
    return f"{len(X):,} x {X.shape[1]}", *(f"{size:,.0f}" for size in sizes), seconds


def main():
    describe_machine("numpy", "pandas")
    print_header(
        "Table", "Target", "Size", "File MB", "Matrix MB", "Limit MB", "Peak MB", "Seconds"
    )
    for case in sys.argv[1:] or TABLES:
        name, _, chosen = case.partition(":")
        X, y = TABLES[name]()
        for target in [chosen] if chosen else TARGETS:
            with tempfile.TemporaryDirectory() as folder:
                print_row(name, target, *measure(X, TARGETS[target](y), folder))


if __name__ == "__main__":
    main()
