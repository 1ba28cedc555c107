"""`whyfit serve` on loopback: requests a second, latency and memory, and start-up on a long table.

Each client keeps a connection, and posts its next request when the last is answered. The clients
share the machine with the server. Every answer is compared, once the clock has stopped, with what
`whyfit explain --format json` writes for that row. Memory is read from /proc, so this needs Linux.

    python benchmarks/server.py [--requests 1000] [--rows 1000000]
"""

import argparse
import http.client
import json
import math
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from harness import describe_machine, print_header, print_row, real_table
from lightgbm import LGBMClassifier

import whyfit as wf

WHYFIT = Path(sys.executable).with_name("whyfit")
TOKEN = secrets.token_urlsafe()
LOADS = [(1, 1), (8, 1), (32, 1), (8, 100)]  # clients, and rows in a request


def save_models(table):
    X, y = table.drop(columns="Status"), table["Status"] == "bad"
    wf.fit_linear(X, y).save("linear.json")
    wf.fit_additive(X, y).save("additive.json")
    coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    booster = LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1).fit(coded, y).booster_
    booster.save_model("booster.txt")
    return {
        "fit_linear": "linear.json",
        "fit_additive": "additive.json",
        "LightGBM, 300 trees": "booster.txt",
    }


@contextmanager
def server(data, model):
    """Yields its address, and a function for its present ("VmRSS") or peak ("VmHWM") megabytes."""
    command = [WHYFIT, "serve", data, "--model", model, "--id", "loan", "--port", "0", "--quiet"]
    environment = os.environ | {"WHYFIT_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:

        def megabytes(field):
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split(f"{field}:")[1].split()[0]) // 1024

        try:
            yield process.stdout.readline().split("/")[2], megabytes
        finally:
            process.terminate()


def post_all(address, bodies):
    """Each request's seconds and answer."""
    found = []
    with closing(http.client.HTTPConnection(address)) as connection:
        for body in bodies:
            before = time.perf_counter()
            connection.request("POST", "/api/explain", body, {"Authorization": f"Bearer {TOKEN}"})
            answer = connection.getresponse().read()
            found.append((time.perf_counter() - before, answer))
    return found


def is_same(line, expected):
    return list(line) == list(expected) and all(
        math.isclose(cell, expected[name], abs_tol=1e-9)
        if isinstance(cell, float)
        else cell == expected[name] or name == "row"
        for name, cell in line.items()
    )


def load(address, rows, expected, requests, clients, size):
    """Requests a second, and the median and 99th percentile in milliseconds."""
    picks = np.random.default_rng(clients).integers(len(rows), size=(requests, size))
    bodies = [json.dumps({"rows": [rows[at] for at in some]}).encode() for some in picks]
    shares = np.array_split(np.array(bodies, object), clients)
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        found = [one for own in pool.map(post_all, [address] * clients, shares) for one in own]
    rate = requests / (time.perf_counter() - started)
    for some, (_, answer) in zip(picks, found, strict=True):
        for at, line in zip(some, json.loads(answer)["rows"], strict=True):
            assert is_same(line, expected[at]), (line, expected[at])
    return rate, *np.percentile([1000 * seconds for seconds, _ in found], [50, 99])


def under_load(name, model, rows, requests):
    command = [WHYFIT, "explain", "loans.csv", "--model", model, "--id", "loan", "--format", "json"]
    expected = json.loads(subprocess.check_output([*command, "--quiet"]))
    with server("loans.csv", model) as (address, megabytes):
        load(address, rows, expected, 32, 8, 1)
        for clients, size in LOADS:
            count, before = max(clients, requests // min(size, 10)), megabytes("VmRSS")
            figures = load(address, rows, expected, count, clients, size)
            print_row(name, clients, size, count, *figures, f"{before} to {megabytes('VmRSS')}")


def start_up(table, model, rows):
    long = table.sample(rows, replace=True, random_state=0)
    long = long.assign(loan=[f"L{number:08}" for number in range(rows)])
    long.to_csv("long.csv", index=False)
    long.to_parquet("long.parquet", index=False)
    print_header("Table", "Rows", "Seconds to the link", "Peak MB", "MB when ready")
    for data in ("long.csv", "long.parquet"):
        started = time.perf_counter()
        with server(data, model) as (_, megabytes):
            seconds = time.perf_counter() - started
            print_row(data, f"{rows:,}", seconds, megabytes("VmHWM"), megabytes("VmRSS"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000, help="for each load of single rows")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the long table")
    options = parser.parse_args()
    describe_machine("starlette", "uvicorn", "lightgbm")
    table = real_table("modeldata/credit_data")
    models = save_models(table)
    table["loan"] = [f"L{number}" for number in range(len(table))]
    table.to_csv("loans.csv", index=False)
    rows = json.loads(table.to_json(orient="records"))
    print_header(
        "Model", "Clients", "Rows each", "Requests", "A second", "Median ms", "99% ms", "Server MB"
    )
    for name, model in models.items():
        under_load(name, model, rows, options.requests)
    print("\nEvery answer equals the command's.\n")
    start_up(table, models["fit_additive"], options.rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
