"""Queries on real databases against Python. Spark's turn is in contracts/test_docs.py.

PostgreSQL is reached at the connection string in WHYFIT_TEST_POSTGRESQL, which .ci/run sets.
"""

import importlib
import os
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sql_cases
from sql_cases import AMOUNT, JOB, TABLE, as_arrow, case, check, scored
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._sql.dialects import DIALECTS
from whyfit._table import read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*levels? that the:whyfit.ReliabilityWarning")
SERVER = os.environ.get("WHYFIT_TEST_POSTGRESQL")
BEYOND_SQLITE = {"times in a zone": "knows no time zones", "durations": "has no type"}


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    # Where a server is given, as in CI, nothing may be skipped.
    library = importlib.import_module if SERVER else pytest.importorskip
    if request.param == "sqlite":
        opened = sql_cases.SQLite()
    elif request.param == "duckdb":
        opened = sql_cases.DuckDB(library("duckdb"))
    elif SERVER:
        opened = sql_cases.PostgreSQL(library("psycopg"), SERVER)
    else:
        pytest.skip("WHYFIT_TEST_POSTGRESQL names no server")
    yield opened
    opened.connection.close()


@cache
def expected(name):
    return sql_cases.expected(*case(name))


def line(*names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
    return wf.fit_linear(X, X.sum(axis=1)), X


@pytest.mark.parametrize("name", sql_cases.NAMES)
def test_the_query_equals_python(database, name):
    if database.dialect == "sqlite" and name in BEYOND_SQLITE:
        with pytest.raises(ValueError, match=BEYOND_SQLITE[name]):
            case(name).model.to_sql("t", dialect="sqlite")
    else:
        check(database, *case(name), expected(name))


def test_the_cases_hold_what_they_are_meant_to_test():
    assert len(case("additive").model.pairs_) == len(case("additive classes").model.pairs_) == 2
    assert max(axis.steps for axis in case("additive").model._fitted().axes) > 200
    assert case("linear").model._fitted().schema.columns[3].withheld
    assert {0.0, 1.0} <= set(expected("linear")["probability"])
    assert {0.0, np.inf} <= set(expected("linear counts")["prediction"])
    assert {"it's\\", "B", "none", "7", "8"} <= set(expected("additive")["reason_code_2"])
    assert sum(effects.any() for effects in case("times").model._fitted().slot_effects[1:]) == 3
    for name in ("times in a zone", "times as text"):
        assert len(case(name).model._fitted().axes) == 4


def test_the_same_points_give_the_very_same_score(database):
    model, rows = case("scorecard").model, sql_cases.applicants()[0][:300]
    assert (scored(database, model, rows)["score"] == model.decision_function(rows)).all()


def test_reasons_can_compare_with_given_rows(database):
    model, rows, _ = case("additive")
    check(database, model, rows[:60], {"reasons": 3, "background": rows[60:90]})


def test_a_saved_model_gives_the_same_query(tmp_path):
    for name in ("linear reasons", "additive", "scorecard", "times as text"):
        model, _, options = case(name)
        model.save(tmp_path / "model.json")
        again = wf.load(tmp_path / "model.json").to_sql("t", dialect="duckdb", **options)
        assert again == model.to_sql("t", dialect="duckdb", **options)


def test_rows_that_python_refuses_get_null(database):
    model, rows, _ = case("linear counts")
    rows = rows[10:17].reset_index(drop=True)
    spoilt = [("years", 0), ("years", -1), ("years", np.nan), ("base", np.nan), ("x", -np.inf)]
    for at, (name, cell) in enumerate(spoilt):
        rows.loc[at, name] = cell
        with pytest.raises(ValueError, match=name):
            model.predict(rows[at : at + 1])
    added = scored(database, model, rows, reasons=1).iloc[:, -3:]
    assert added[:5].isna().all(axis=None) and added[5:].notna().all(axis=None)


def test_text_dates_in_every_iso_spelling(database):
    model = case("times as text").model
    texts = ["1970-03-01", "1970-03-01 23:59", "1969-12-31T23:59:59.9999999", "1971-02-03T04Z", " "]
    texts += ["1970-03-01T1030+0545", "1970-03-01 10:30:00.5+01", "9999-12-30", None]
    check(database, model, pd.DataFrame({"when": pd.Series(texts, dtype=object)}), {})
    wrong = ["01/02/1970", "today", "1970-03-01 1:05", "1970-03-01 25:00", "1970-03-01 10:00 PM"]
    assert scored(database, model, pd.DataFrame({"when": wrong}))["score"].isna().all()
    zoned = pd.DataFrame({"when": ["1970-03-01 10:00Z"]})
    assert scored(database, case("times").model, zoned)["score"].isna().all()


def test_times_without_a_zone_are_in_the_models(database):
    if database.dialect != "sqlite":
        check(database, *sql_cases.in_local_time())


def test_sqlite_takes_no_text_for_zero_and_no_name_for_text():
    database, model = sql_cases.SQLite(), line("x")[0]
    found = scored(database, model, pd.DataFrame({"x": ["1.5", "", "NA", "2 kg"]}))["score"]
    assert found[0] == pytest.approx(model.predict([[1.5]])[0]) and found[1:].isna().all()
    with pytest.raises(Exception, match="no such column"):
        scored(database, model, pd.DataFrame({"y": [1.0]}))


def test_a_compared_number_is_right_to_the_last_bit(database):
    rng = np.random.default_rng(0)
    numbers = [5e-324, 1.7976931348623157e308, 1e23, *(10 ** rng.uniform(-300, 300, 200))]
    numbers += rng.uniform(-9, 9, 8000 if database.dialect == "sqlite" else 50).round(8).tolist()
    rows = ", ".join(f"({DIALECTS[database.dialect].compared(number)})" for number in numbers)
    assert database.run(f"VALUES {rows}").iloc[:, 0].tolist() == numbers


def test_a_column_named_score_is_never_shadowed(database):
    model, X = line("x", "score")
    with pytest.raises(ValueError, match=r"add 'score' beside the column 'score'.*prefix"):
        model.to_sql("t", dialect=database.dialect)
    found = scored(database, model, X, prefix="my ")
    assert found["score"].equals(X["score"]) and np.allclose(found["my score"], model.predict(X))
    with pytest.raises(Exception, match=r"(?i)ambiguous"):  # the model cannot know of this one
        scored(database, line("x")[0], X)


def test_the_query_takes_a_schema_and_serves_as_a_subquery(database):
    model, X = line("value", "column_1", "key")
    database.load("t", as_arrow(X))
    schema = "pg_temp" if database.dialect == "postgresql" else "temp"
    sql = model.to_sql((schema, "t"), dialect=database.dialect)
    found = database.run(f"SELECT prediction FROM ({sql}) AS s WHERE id < 3 ORDER BY id")
    np.testing.assert_allclose(found["prediction"], model.predict(X[:3]))
    assert sql.startswith("SELECT") and database.run(f"{sql} ORDER BY id DESC")["id"][0] == 59


def test_a_model_without_terms_gives_its_intercept(database):
    X = line("x")[1]
    model = wf.fit_linear(X, X["x"] > 0)
    model._adopt(replace(model._fitted(), weights=np.zeros((1, 1))))
    check(database, model, X, {"reasons": 1})


@cache
def wide(columns):
    """A line of one column, widened, since a fit would take seconds."""
    rng, (model, _) = np.random.default_rng(0), line("x")
    X = pd.DataFrame(rng.normal(size=(6, columns)), dtype="f4").add_prefix("x")
    fit, ones = model._fitted(), np.ones(columns)
    encoding = replace(fit.encoding, numbers=np.arange(columns), means=ones, spreads=ones)
    weights, schema = rng.normal(size=(columns, 1)), read_table(X).schema
    return model._adopt(replace(fit, schema=schema, encoding=encoding, weights=weights)), X


def test_a_wide_model_stays_within_the_limits_on_depth(database):
    check(database, *wide(1100), {})
    check(database, *wide(140), {"reasons": 2, "background": wide(140)[1]})


def test_what_a_dialect_cannot_do_is_refused():
    def refusal(model, dialect, table="t", **options):
        with pytest.raises((ValueError, TypeError)) as error:
            model.to_sql(table, dialect=dialect, **options)
        return str(error.value)

    model, X = line("age", "Age")
    assert model.to_sql("t", dialect="postgresql")
    for dialect in ("duckdb", "sqlite", "spark"):
        assert "cannot tell the columns 'age' and 'Age' apart" in refusal(model, dialect)
    assert "cannot tell" in refusal(line("é" * 32 + "a", "é" * 32 + "b")[0], "postgresql")
    assert "63 bytes" in refusal(model, "postgresql", prefix="p" * 60)
    assert "cannot take the name" in refusal(model, "spark", "${x}")
    assert "a tuple such as" in refusal(model, "spark", X)
    assert "postgresql" in refusal(model, "postgres")
    assert "label is for reason codes" in refusal(model, "duckdb", label=1)
    assert "at most 20" in refusal(model, "duckdb", reasons=21)
    assert "unknown key 'aeg'" in refusal(
        model, "postgresql", reasons=1, wording={"codes": {"aeg": 1}}
    )
    assert "say which with label=" in refusal(case("linear classes").model, "duckdb", reasons=1)
    codes = {name: {"raises": f"{name}+", "lowers": f"{name}-"} for name in wide(1100)[1]}
    assert "allows 1,664" in refusal(
        wide(1100)[0], "postgresql", reasons=1, wording={"codes": codes}, background=wide(1100)[1]
    )
    mixed = pd.DataFrame({"x": [1, "1", "a"] * 20})
    assert "int and str" in refusal(wf.fit_linear(mixed, [0.5, 1.5, 4] * 20), "duckdb")


def test_the_command_writes_the_query(tmp_path, monkeypatch):
    def run(*flags, code=0):
        result = CliRunner().invoke(app, ["sql", "m.json", "--table", TABLE, *flags])
        assert result.exit_code == code, result.stderr
        return result

    monkeypatch.chdir(tmp_path)
    model = case("linear reasons").model
    model.save("m.json")
    assert run("--dialect", "spark").stdout == model.to_sql(TABLE, dialect="spark") + "\n"
    (tmp_path / "c.toml").write_text(
        f'label = "bad"\nthreshold = "30%"\nweight = "w"\n[codes]\n"{JOB}" = "J"\nunused = "U"\n'
        f"[groups]\ng = ['{AMOUNT}', 'rate']\n",
        "utf-8",
    )
    flags = (
        "--dialect sqlite --schema s --columns c.toml --reasons 3 --adverse --prefix m_ -o q.sql"
    )
    assert "'unused'" in run(*flags.split()).stderr
    options = {"wording": {"codes": {JOB: "J"}}, "groups": {"g": [AMOUNT, "rate"]}, "prefix": "m_"}
    sql = model.to_sql(("s", TABLE), dialect="sqlite", reasons=3, **options, **sql_cases.ADVERSE)
    assert (tmp_path / "q.sql").read_text("utf-8") == sql + "\n"
    assert "--dialect" in run(code=1).stderr
    assert "--label" in run("--dialect", "duckdb", "--adverse", "--reasons", "1", code=1).stderr
    assert "also an input" in run("--dialect", "duckdb", "-o", "m.json", code=1).stderr
