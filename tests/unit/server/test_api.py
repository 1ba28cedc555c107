"""`POST /api/explain` against `whyfit explain`, and what it says of bad requests."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags
from whyfit._cli.serving import service_for
from whyfit._predictor.bound import BoundModel
from whyfit._server.identifiers import NONE

pytest.importorskip("starlette")
from starlette.testclient import TestClient

from whyfit._server.application import application

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

rng = np.random.default_rng(0)
N = 300
X = pd.DataFrame(
    {
        "income": np.where(rng.random(N) < 0.1, np.nan, rng.normal(3000, 900, N).round(1)),
        "debts": rng.integers(0, 6, N),
        "home": rng.choice(["own", "rent", "7"], N),
        "insured": rng.random(N) < 0.5,
        "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
        "years": rng.uniform(0.5, 2, N).round(2),
    }
)
RISK = X["debts"] - X["income"].fillna(2000) / 900 + (X["home"] == "rent") - X["insured"]
RISK += (X["opened"].dt.year - 2020) + rng.normal(size=N)
LATE = (RISK > 0.5).astype(int).rename("late")
TABLE = X.assign(loan=[f"L{n:03}" for n in range(N)], late=LATE)
ROWS = json.loads(TABLE.assign(opened=X["opened"].astype(str)).to_json(orient="records"))
ROW = ROWS[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    TABLE.to_csv(folder / "loans.csv", index=False)
    TABLE[:12].to_csv(folder / "few.csv", index=False)
    wf.fit_linear(X, LATE).save(folder / "linear.json")
    wf.fit_linear(X, np.digitize(RISK, [-1, 1]), task="classification").save(folder / "three.json")
    counts = rng.poisson(X["years"] * np.exp(RISK / 4))
    wf.fit_linear(X, counts, family="poisson", exposure="years").save(folder / "counts.json")
    steps = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    closed = make_pipeline(steps, LogisticRegression()).fit(X[["debts", "home"]], LATE)
    (folder / "closed.pkl").write_bytes(pickle.dumps(closed))
    return folder


def served(data="loans.csv", **flags):
    paths = {name: Path(flags[name]) for name in ("model", "background") if name in flags}
    service = service_for(Flags(Path(data), **flags | paths), ShownNotes(quiet=True))
    headers = {"authorization": "Bearer key"}
    return service, TestClient(application(service, "key"), "http://127.0.0.1", headers=headers)


@pytest.fixture(scope="module")
def client(folder):
    return served(folder / "loans.csv", model=folder / "linear.json", id=["loan"])[1]


def post(client, rows, status=200):
    response = client.post("/api/explain", content=json.dumps({"rows": rows}))
    assert response.status_code == status, response.text
    return response.json()


def assert_same(found, expected):
    assert [list(line) for line in found] == [list(line) for line in expected]
    for ours, theirs in zip(found, expected, strict=True):
        for name, cell in theirs.items():
            close = pytest.approx(cell, rel=1e-12, abs=1e-12) if type(cell) is float else cell
            assert name == "row" or ours[name] == close, name


def assert_equals_the_command(**flags):
    line = ["explain", "few.csv", "--format", "json", "--id", "loan"]
    for name, value in flags.items():
        line += [f"--{name.replace('_', '-')}", *[value] * (value is not True)]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    expected, (service, client) = json.loads(result.stdout), served(id=["loan"], **flags)
    together = post(client, ROWS[:12])["rows"]
    assert [line["row"] + 2 for line in together] == [line["row"] for line in expected]
    assert_same(together, expected)
    alone = [line for at in range(3) for line in post(client, [service.cells(at)])["rows"]]
    unnamed = [{key: line[key] for key in line if key != "loan"} for line in expected]
    assert_same(alone, unnamed[: len(alone)])
    assert_same(service.explain_row(0).fields, expected[: len(expected) // 12])


@pytest.mark.parametrize(
    "flags",
    [
        {"model": "linear.json"},
        {"model": "linear.json", "label": "0", "threshold": "0.8"},
        {"model": "linear.json", "label": "0", "units": "raw"},
        {"model": "linear.json", "adverse": True, "recourse": True, "threshold": "30%"},
        {"model": "three.json", "label": "all", "units": "raw"},
        {"model": "counts.json", "threshold": "1"},
        {"model": "closed.pkl", "trust_pickle": True, "background": "loans.csv"},
    ],
    ids=lambda flags: " ".join(flags) + " " + flags["model"],
)
def test_the_answer_is_the_commands(flags, folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert_equals_the_command(**flags)


@pytest.mark.parametrize("units", ["log_odds", "probability"])
def test_so_it_is_for_a_booster_by_its_training_counts(units, folder, monkeypatch):
    lightgbm = pytest.importorskip("lightgbm")
    monkeypatch.chdir(folder)
    columns = X[["income", "debts", "home"]].astype({"home": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(columns, LATE)
    model.booster_.save_model("booster.txt")
    assert_equals_the_command(model="booster.txt", units=units)


def test_the_model_is_called_only_for_a_row_at_the_cut_off(folder, monkeypatch):
    model, asked = wf.load(folder / "linear.json"), []
    cut = float(model.predict_proba(X[:1])[0, 1])
    service, client = served(
        folder / "loans.csv", model=folder / "linear.json", threshold=repr(cut)
    )
    sending = BoundModel.for_model
    monkeypatch.setattr(BoundModel, "for_model", lambda *own: asked.append(1) or sending(*own))
    found = post(client, ROWS[1:20])["rows"]
    assert [line["decision"] for line in found] == list(map(str, service.decided[1:20]))
    assert not asked
    assert post(client, ROWS[:1])["rows"][0]["decision"] == "0"
    assert asked


def test_every_row_is_scored_and_found(folder):
    service, _ = served(folder / "loans.csv", model=folder / "linear.json", id=["LOAN"])
    model = wf.load(folder / "linear.json")
    np.testing.assert_allclose(service.scores, model.predict_proba(X)[:, 1])
    assert np.array(service.decisions)[service.decided].tolist() == list(map(str, model.predict(X)))
    assert (service.identifiers.find("L041"), service.identifiers.find("L04")) == (41, None)
    assert np.flatnonzero(service.identifiers.search("l 04") < NONE).tolist() == [*range(40, 50)]


def test_cells_are_typed_as_in_a_file(client):
    plain = ROW | {"income": 1250.5, "debts": 3, "home": "7", "insured": True}
    plain["opened"] = "2021-03-31"
    typed = plain | {"debts": " 3", "home": 7, "insured": "TRUE", "opened": "31/03/2021"}
    typed |= {"Income": "1,250.5", "unused": [1]}
    del typed["income"]
    assert_same(post(client, [typed])["rows"], post(client, [plain])["rows"])
    first, *others = post(client, [plain | {"income": gap} for gap in (None, "", "NA")])["rows"]
    assert_same(others, [first, first])


def test_a_new_level_is_noted_to_its_own_request_alone(client):
    assert "'boat'" in " ".join(post(client, [ROW | {"home": "boat"}])["notes"])
    assert "boat" not in json.dumps(post(client, [ROW]))


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("income", "plenty", "not a number"),
        ("income", float("nan"), "not a finite"),
        ("income", float("inf"), "not a finite"),
        ("income", "inf", "infinite"),
        ("income", 10**400, "infinite"),
        ("income", [1], "a list"),
        ("opened", "2021-02-30", "not a date"),
        ("opened", "03/04/2021", "two ways"),
        ("insured", "perhaps", "not a boolean"),
        ("home", "Rent", "'rent'"),
        ("home", "a\0b", "NUL"),
        ("loan", {}, "an object"),
        ("debts", ..., "absent"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_cell_is_named(client, column, cell, words):
    bad = {name: one for name, one in (ROW | {column: cell}).items() if one is not ...}
    refusal = post(client, [ROW, ROW, bad, ROW], 422)
    assert (refusal["column"], refusal["row"]) == (column, 2)
    assert words in refusal["error"]


@pytest.mark.parametrize(
    ("model", "column", "cell"),
    [("closed.pkl", "home", "boat"), ("closed.pkl", "debts", None), ("counts.json", "years", 0)],
)
def test_so_is_one_that_only_the_model_refuses(folder, model, column, cell):
    _, client = served(folder / "loans.csv", model=folder / model, trust_pickle=True)
    refusal = post(client, [*ROWS[:5], ROW | {column: cell}, ROW, ROW | {column: cell}], 422)
    assert (refusal["column"], refusal["row"]) == (column, 5)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b'{"rows": [', 400, "not JSON"),
        (b'{"rows": "\xff"}', 400, "not JSON"),
        (b"[" * 200_000, 400, "nested"),
        (b'{"rows": [{"a": 1, "a": 2}]}', 400, "twice"),
        (b"[]", 422, "no list of rows"),
        (b'{"rows": {"income": 1}}', 422, "no list of rows"),
        (b'{"rows": [{}, [1]]}', 422, "Row 1"),
        (b'{"rows": [], "top": 2}', 422, "'top'"),
        (json.dumps({"rows": [{}] * 1001}).encode(), 413, "1,000"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_body_gets_its_cause(client, body, status, words):
    response = client.post("/api/explain", content=body)
    assert response.status_code == status
    assert words in response.json()["error"]


def test_no_rows_give_no_rows(client):
    assert post(client, [])["rows"] == []


@pytest.mark.parametrize("column", list(X))
def test_any_cell_is_explained_or_named(client, column):
    letters = np.random.default_rng(1).choice(list("019-.,e% /৩"), (8, 4))
    odd = [None, True, "", "\ud800", 0, -0.5, 2**63, -1e308, 5e-324, "0001-01-01", "9999-12-31"]
    for cell in [*odd, *map("".join, letters)]:
        response = client.post("/api/explain", content=json.dumps({"rows": [ROW | {column: cell}]}))
        found = json.loads(response.text, parse_constant=pytest.fail)
        if response.status_code == 200:
            (line,) = found["rows"]
            total = line["baseline"] + sum(line[f"shapley_{name}"] for name in X)
            assert total == pytest.approx(line["prediction"]), cell
        else:
            assert (response.status_code, found.get("column")) == (422, column), (cell, found)


def test_the_description_has_the_models_columns_and_the_answers_fields(client):
    response = client.get("/api/openapi.json")
    schemas = response.json()["components"]["schemas"]
    assert schemas["Row"]["required"] == list(X)
    assert sorted(schemas["Row"]["properties"]["home"]["examples"]) == ["7", "own", "rent"]
    assert schemas["Row"]["properties"]["insured"]["type"] == ["boolean", "null"]
    assert set(schemas["Explanation"]["properties"]) == set(post(client, [ROW])["rows"][0])
    assert "L000" not in response.text
