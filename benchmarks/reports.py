"""The command line on real tables: whole processes, from the CSV file to the page.

python benchmarks/reports.py [reports] [first-run] [start-up]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import describe_machine, print_header, print_row, real_table, timed

WHYFIT = str(Path(sys.executable).with_name("whyfit"))
TABLES = {
    "modeldata/credit_data": ("Status", 30),
    "modeldata/ames": ("Sale_Price", 30),
    "modeldata/penguins": ("species", 60),
    "openintro/loans_full_schema": ("interest_rate", 60),
    "modeldata/permeability_qsar": ("permeability", 60),
}


def seconds(*command, repeats=1, **environment):
    def run():
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)

    return timed(run, repeats)[0]


def report(name, folder, **environment):
    data, page = folder / "table.csv", folder / "report.html"
    real_table(name).to_csv(data, index=False)
    taken = seconds(WHYFIT, "report", data, "-t", TABLES[name][0], "-o", page, **environment)
    return taken, page.stat().st_size / 1e6


def reports(folder):
    report("modeldata/credit_data", folder)  # compiles the kernels
    print_header("Table", "Seconds", "Target", "Page, MB")
    for name, (_, target) in TABLES.items():
        taken, size = report(name, folder)
        print_row(name, taken, target, size)


def first_run(folder):
    cache = str(folder / "cache")
    cold, warm = (report("modeldata/credit_data", folder, NUMBA_CACHE_DIR=cache)[0] for _ in "12")
    print_header("credit_data, first run", "Second run", "Compiling", "Target")
    print_row(cold, warm, cold - warm, 30)


def start_up(_folder):
    print_header("Process", "Seconds", "Target")
    print_row("whyfit --help", seconds(WHYFIT, "--help", repeats=5), 0.5)
    print_row("import whyfit", seconds(sys.executable, "-c", "import whyfit", repeats=5), 0.2)


CASES = {"reports": reports, "first-run": first_run, "start-up": start_up}

if __name__ == "__main__":
    describe_machine("scikit-learn", "numba")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch))
        print()
