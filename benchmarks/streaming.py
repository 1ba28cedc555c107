"""Peak memory of `whyfit explain` on a long Parquet file, as a whole process. This needs Linux.

    python benchmarks/streaming.py [one-group] [many-groups] [reasons] [booster]

The rows are drawn from modeldata/credit_data. Its amounts get noise and each row a text identifier,
so that the file does not compress to nothing.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import describe_machine, print_header, print_row, real_table

WHYFIT = str(Path(sys.executable).with_name("whyfit"))
AMOUNTS = ("Expenses", "Income", "Assets", "Debt", "Amount", "Price")
# Rows, rows in a row group, the model's file, and reasons for each row.
CASES = {
    "one-group": (10_000_000, 10_000_000, "linear.json", 0),
    "many-groups": (1_000_000, 100_000, "linear.json", 0),
    "reasons": (10_000_000, 10_000_000, "linear.json", 4),
    "booster": (10_000_000, 10_000_000, "booster.json", 4),
}


def credit():
    X = real_table("modeldata/credit_data")
    y = X.pop("Status")
    return X.astype(dict.fromkeys(AMOUNTS, float)), y


def save_models(folder):
    from xgboost import XGBClassifier

    import whyfit as wf

    X, y = credit()
    wf.fit_linear(X, y).save(folder / "linear.json")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    booster = XGBClassifier(n_estimators=100, max_depth=4, enable_categorical=True)
    booster.fit(X, y == "good").save_model(folder / "booster.json")


def save_table(path, rows, group):
    rng = np.random.default_rng(0)
    real = pa.Table.from_pandas(credit()[0], preserve_index=False).replace_schema_metadata()
    table = real.take(rng.integers(len(real), size=rows))
    for name in AMOUNTS:
        noisy = pc.multiply(table[name], pa.array(rng.lognormal(0, 0.05, rows)))
        table = table.set_column(table.column_names.index(name), name, noisy)
    table = table.append_column("ref", pa.array(rng.integers(2**62, size=rows)).cast("string"))
    pq.write_table(table, path, row_group_size=group)
    assert pq.read_metadata(path).num_row_groups == rows // group


def elsewhere(function, *arguments):
    """A child's peak counts its parent's, so this process must stay small."""
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def explain(folder, rows, group, model, reasons):
    data, output = folder / "table.parquet", folder / "why.parquet"
    elsewhere(save_table, data, rows, group)
    flags = ["--model", folder / model, "--id", "ref", "--reasons", str(reasons), "-o", output]
    started = time.perf_counter()
    process = subprocess.Popen([WHYFIT, "explain", data, "--quiet", *flags])
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0 and pq.read_metadata(output).num_rows == rows
    return f"{data.stat().st_size / 1e6:,.0f}", seconds, f"{usage.ru_maxrss * 1024 / 1e6:,.0f}"


if __name__ == "__main__":
    describe_machine("pyarrow", "pandas", "xgboost")
    print_header(
        "Rows", "Row groups", "Model", "Reasons", "File, MB", "Seconds", "Peak MB (target 1,000)"
    )
    with tempfile.TemporaryDirectory() as scratch:
        elsewhere(save_models, Path(scratch))
        for name in sys.argv[1:] or CASES:
            rows, group, model, reasons = CASES[name]
            figures = explain(Path(scratch), rows, group, model, reasons)
            print_row(f"{rows:,}", rows // group, Path(model).stem, reasons, *figures)
