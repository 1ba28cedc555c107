"""`whyfit drift` gives what the library gives for the same rows."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._drift import tally
from whyfit._table.files import reader


def table(seed, scale=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "<b>income": scale * rng.normal(100, 20, 300).round(1),
            "branch": rng.choice(["01", "02", "x3"][: 4 - seed], 300),
            "w": rng.integers(0, 4, 300),
            "who": rng.integers(90, size=300),
        }
    )


BEFORE, AFTER = table(1), table(2, 1.2)
AFTER.loc[7, "branch"] = "0777"


@pytest.fixture(scope="module")
def model():
    X = BEFORE.iloc[:, :2]
    y = X.iloc[:, 0] + 20 * (X["branch"] == "02") + np.random.default_rng(0).normal(0, 20, 300)
    return wf.fit_linear(X, (y > 110).astype(int), cv=2)


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    BEFORE.to_csv("may.csv", index=False)
    AFTER.iloc[:, ::-1].to_csv("june.csv", index=False, sep=";")
    return lambda more: CliRunner().invoke(
        app, f"drift may.csv june.csv --model model.json {more}".split()
    )


@pytest.mark.filterwarnings("ignore:Column .branch. has levels")
def test_files_read_in_parts_give_the_librarys_result(run, model, monkeypatch):
    """Every branch in June looks like a number, and only the model says that they are labels."""
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 200)
    monkeypatch.setattr(tally, "ROWS_KEPT", 150)
    result = run("--weight W --group who --threshold 30% --format csv")
    assert result.exit_code == 0, result.stderr
    p = wf.Predictor(model, BEFORE.iloc[:, :2], threshold=0.3)
    expected = wf.drift(p, BEFORE, AFTER, sample_weight="w", cv_groups="who")
    found = pd.read_csv(io.StringIO(result.stdout), index_col=0).loc[list(expected.features)]
    assert_allclose(found.iloc[:, :-1], expected.to_frame().iloc[:, 1:-1], rtol=1e-8)
    assert expected.summary[1] in result.stderr and "above 30%" in expected.summary[1]


def test_the_table_is_printed_and_the_page_escapes_names_and_hides_rare_levels(run, tmp_path):
    printed = run("")
    assert "moved, and matters" in printed.stdout and "1 new level" in printed.stderr
    assert run("-o drift.html").exit_code == 0
    page = (tmp_path / "drift.html").read_text("utf-8")
    assert "&lt;b&gt;income" in page and "<b>" not in page and ">x3<" in page
    assert not re.search(r"(>|&#39;)0777", page) and "'0777'" not in printed.stdout


def test_an_identifier_that_repeats_groups_the_rows(run):
    for name, rows in (("may.csv", BEFORE), ("june.csv", AFTER)):
        rows.assign(customer_id=rows["who"]).to_csv(name, index=False)
    found = run("")
    assert found.stdout == run("--group who").stdout and "'customer_id'" in found.stderr
    assert found.stdout != run("--drop customer_id").stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o may.csv", "is also an input"),
        ("-o june.csv", "is also an input"),
        ("-o drift.pdf", "must be one of"),
        ("--weight weight", "there is no column 'weight'"),
        ("--weight nought", "may.csv: --weight: there is no column 'nought'"),
        ("--group gappy", "june.csv: row 3, column 'gappy' is empty"),
        ("--group same", "is the same in every row of may.csv"),
        ("--weight same", "is 0 in every row of may.csv"),
    ],
)
def test_bad_input_is_one_line(run, flags, words):
    BEFORE.assign(gappy=BEFORE["who"], same=0).to_csv("may.csv", index=False)
    more = {"nought": 0, "gappy": AFTER["who"].mask(AFTER.index == 1), "same": 0}
    AFTER.assign(**more).to_csv("june.csv", index=False)
    result = run(flags)
    assert result.exit_code == 1 and words in result.stderr.splitlines()[-1]
