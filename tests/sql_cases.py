"""Awkward models and rows, the four databases, and the check that a query equals Python."""

import sqlite3
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

import whyfit as wf

TABLE = "a.b \"c\" 'd' `e` \\ %s {} ঋণ; --"
AMOUNT, JOB = 'net.pay "x" `y` \\ 5% ৳', "job's; --"
JOBS = [
    "a",
    "A",
    "a ",
    "O'Neil\\",
    "100%s",
    "${java.version}",
    'x"`\n--',
    "ঢাকা\u00a0😀",
    "cell_1",
    "",
]
WORDING = {
    "codes": {
        AMOUNT: {"raises": "it's\\", "lowers": "B", "missing": "none"},
        JOB: "B",
        "months": {"raises": 7, "lowers": 8, "missing": "none"},
        "rate": {"raises": 7, "lowers": 8},
    }
}


class Case(NamedTuple):
    model: object
    rows: pd.DataFrame
    options: dict


def applicants(n=1200, seed=0):
    """Rows, and a score that rests on every column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({AMOUNT: rng.normal(size=n), "months": rng.integers(0, 60, n)})
    X["rate"] = rng.uniform(0, 3, n).round(2).astype(np.float32)
    X[JOB] = pd.Series(rng.choice(np.array(JOBS, object), n), dtype=object)
    X["branch"] = rng.choice([0.1, 2.0, -3.5], n)
    X["key"] = 2**60 + rng.integers(0, 3, n)
    X["owner"] = pd.array(rng.random(n) < 0.4, "boolean")
    score = (
        np.sin(2 * X[AMOUNT]) + X[AMOUNT] * (X["months"] / 20 - 1) + X["months"] / 30 - X["rate"]
    )
    score += X[JOB].map(dict(zip(JOBS, np.linspace(-2, 2, 10), strict=True))) * (1 + X["rate"]) / 2
    score += X["branch"] / 3 + (X["key"] - 2**60) - 1.5 * X["owner"].astype(float)
    marks = [(AMOUNT, np.nan), ("months", -7), ("months", -8), ("rate", np.float32(-999.9))]
    for name, cell in [*marks, (JOB, None), ("owner", pd.NA)]:
        X.loc[some := rng.random(n) < 0.06, name] = cell
        score[some] += rng.choice([-2, 2])
    X.loc[:19, JOB] = [f"rare {at}" for at in range(20)]
    score[:20] += 4
    return X, score.to_numpy() + rng.normal(0, 0.1, n)


def events(zone, n=700):
    rng = np.random.default_rng(1)
    times = pd.to_datetime(rng.integers(-4 * 10**13, 5 * 10**13, n), unit="us").as_unit("us")
    when = pd.Series(times if zone is None else times.tz_localize("UTC").tz_convert(zone))
    if zone == "CET":  # which had no summer time until 1977
        when += pd.Timedelta(days=20_000)
    score = np.sin(when.dt.hour) + np.cos(2 * when.dt.day_of_week) + np.sin(when.dt.month)
    score += (when - when.min()).dt.days / 400
    return when.mask(rng.random(n) < 0.03).to_frame("when"), score.to_numpy()


def on_every_cut(model, X):
    """The rows again, with each cut in turn, and the floats on either side of it."""
    rows, fit = [X[:80]], model._fitted()
    for axis in getattr(fit, "axes", ()):
        if X[name := fit.schema.names[axis.position]].dtype == np.float64:
            cells = np.concatenate([np.nextafter(axis.cuts, axis.cuts + way) for way in (-1, 0, 1)])
            rows.append(X.sample(len(cells), random_state=0).assign(**{name: cells}))
    return pd.concat(rows, ignore_index=True)


def later_applicants(model, extremes=True):
    rows = on_every_cut(model, applicants(seed=1)[0])
    rows.loc[30:33, JOB] = ["unseen", "a  ", "o'neil\\", "NA"]
    rows.loc[34:35, "branch"] = [9.0, np.nan]
    rows.loc[36, ["rate", "key"]] = np.float32("nan"), 2**60 + 3
    if extremes:
        rows.loc[37:40, AMOUNT] = [1e6, -1e6, 1e150, -1e150]
    return rows


def _of_applicants(fit, target, options, **more):
    X, score = applicants()
    typing = {
        "categorical": ["branch", "key", JOB],
        "special": {"months": [-7, -8], "rate": -999.9},
    }
    model = fit(X, target(score), **typing, **more)
    assert len(model.selected_columns_) >= 5
    return Case(model, later_applicants(model, not options.get("reasons")), options)


def _of_counts(fit):
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"x": rng.normal(size=500), "years": rng.uniform(0.2, 2, 500)})
    X = X.assign(base=rng.normal(0, 0.5, 500), urban=rng.random(500) < 0.5)
    y = rng.poisson(X["years"] * np.exp(1 + X["x"] / 2 + X["base"] + X["urban"]))
    model = fit(X, y, exposure="years", offset="base", monotone={"urban": 1})
    X.loc[:4, "base"] = [800.0, -800.0, 700.0, -720.0, -745.0]
    return Case(model, X[:80], {"reasons": 6})


def _of_events(fit, zone, spell=None):
    X, score = events(zone)
    if spell is not None:
        X["when"] = X["when"].map(spell, na_action="ignore").astype(object)
        X["when"] = X["when"].where(X["when"].notna(), None)
    model = fit(X, score)
    return Case(model, X[:400], {})


def _of_durations():
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(-50, 150) * 7_654_321_987, unit="us")})
    X["wait"] = X["wait"].astype("m8[us]").mask(X.index % 20 == 0)
    return Case(wf.fit_linear(X, np.arange(200.0)), X, {})


def _three(score):
    return np.array(["lo'w", "mid.dle", "hi\\gh"])[np.digitize(score, [-1.5, 1])]


def _two(score):
    return np.where(score + np.random.default_rng(3).logistic(size=len(score)) > 0, "good", "bad")


PAIRS = {"pairs": [(AMOUNT, "months"), ("rate", JOB)]}
ADVERSE = {"label": "bad", "direction": "raises", "background": "borderline", "threshold": 0.3}
_CASES = {
    "linear": lambda: _of_applicants(wf.fit_linear, _two, {}),
    "linear classes": lambda: _of_applicants(wf.fit_linear, _three, {}),
    "linear reasons": lambda: _of_applicants(
        wf.fit_linear, _two, {"reasons": 3, "wording": WORDING, **ADVERSE}
    ),
    "additive": lambda: _of_applicants(
        wf.fit_additive, lambda y: y, {"reasons": 5, "wording": WORDING}, **PAIRS
    ),
    "additive classes": lambda: _of_applicants(
        wf.fit_additive,
        _three,
        {"reasons": 2, "label": "lo'w", "direction": "lowers", "groups": {"g": [AMOUNT, "rate"]}},
        **PAIRS,
    ),
    "scorecard": lambda: _of_applicants(
        wf.fit_scorecard, _two, {"reasons": 4, "direction": "raises"}, good="good"
    ),
    "linear counts": lambda: _of_counts(wf.fit_linear),
    "additive counts": lambda: _of_counts(wf.fit_additive),
    "times": lambda: _of_events(wf.fit_linear, None),
    "times in a zone": lambda: _of_events(partial(wf.fit_additive, pairs=0), "CET"),
    "times as text": lambda: _of_events(
        partial(wf.fit_additive, pairs=0), "-03:30", lambda t: t.isoformat()
    ),
    "days": lambda: _of_events(wf.fit_linear, None, lambda t: t.date()),
    "months as text": lambda: _of_events(wf.fit_linear, None, lambda t: f" {t:%Y-%m}"),
    "durations": _of_durations,
}
NAMES = list(_CASES)


@cache
def case(name):
    return _CASES[name]()


def as_arrow(rows):
    """With a column `id`. A missing float is NaN in one row and NULL in the next."""
    columns = {"id": pa.array(range(len(rows)))}
    for name, cells in rows.items():
        if cells.dtype in (np.float32, np.float64):
            null = (cells.isna() & (cells.isna().cumsum() % 2 == 0)).to_numpy()
            columns[name] = pa.array(cells.to_numpy(), mask=null)
        else:
            columns[name] = pa.array(cells)
    return pa.table(columns)


def _quoted(name, mark='"'):
    return mark + name.replace(mark, 2 * mark) + mark


class Database:
    """Text columns ignore case, and the session is in an odd zone: neither may matter."""

    def __init__(self, connection):
        self.connection = connection

    def run(self, sql):
        cursor = self.connection.execute(sql)
        return pd.DataFrame(cursor.fetchall(), columns=[own[0] for own in cursor.description])

    def create(self, name, table, types):
        kinds = [next(v for k, v in types.items() if k in str(f.type)) for f in table.schema]
        columns = map(" ".join, zip(map(_quoted, table.column_names), kinds, strict=True))
        self.connection.execute(f"DROP TABLE IF EXISTS {_quoted(name)}")
        self.connection.execute(f"CREATE TEMP TABLE {_quoted(name)} ({', '.join(columns)})")
        return list(zip(*table.to_pydict().values(), strict=True))


TYPES = {"double": "float8", "float": "real", "int": "bigint", "bool": "boolean", "date": "date"}
TYPES |= {"tz=": "timestamptz", "timestamp": "timestamp", "duration": "interval"}


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self):
        super().__init__(sqlite3.connect(":memory:"))

    def load(self, name, table):
        rows = self.create(name, table, TYPES | {"string": "text COLLATE NOCASE"})
        rows = [[str(cell) if hasattr(cell, "year") else cell for cell in row] for row in rows]
        marks = ", ".join("?" * table.num_columns)
        self.connection.executemany(f"INSERT INTO {_quoted(name)} VALUES ({marks})", rows)


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self, duckdb):
        super().__init__(duckdb.connect(config={"threads": 1}))
        self.connection.execute("SET TimeZone = 'Asia/Kathmandu'")

    def load(self, name, table):
        self.create(name, table, TYPES | {"string": "text COLLATE NOCASE"})
        self.connection.register("arriving", table)
        self.connection.execute(f"INSERT INTO {_quoted(name)} SELECT * FROM arriving")

    def run(self, sql):
        return self.connection.execute(sql).df()


class PostgreSQL(Database):
    dialect = "postgresql"

    def __init__(self, psycopg, address):
        super().__init__(psycopg.connect(address, autocommit=True))
        self.connection.execute(
            "SET search_path = pg_temp; SET TimeZone = 'Asia/Kathmandu'; "
            "SET standard_conforming_strings = off; SET DateStyle = 'ISO, DMY'"
        )

    def load(self, name, table):
        rows = self.create(name, table, TYPES | {"string": "text"})
        with self.connection.cursor().copy(f"COPY {_quoted(name)} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


class Spark(Database):
    dialect = "spark"

    def load(self, name, table):
        self.connection.conf.set("spark.sql.session.timeZone", "America/Phoenix")
        plain = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
        frame = self.connection.createDataFrame(plain)
        for field in plain.schema:
            if field.type == pa.timestamp("us"):  # which Spark took for instants
                frame = frame.withColumn(field.name, frame[field.name].cast("timestamp_ntz"))
        frame = frame.toDF(*table.column_names)
        # Without the shuffle, the planner would evaluate the query itself and generate no code.
        frame.repartition(1).createOrReplaceTempView(_quoted(name, "`"))

    def run(self, sql):
        frame = self.connection.sql(sql)
        return pd.DataFrame(list(map(tuple, frame.collect())), columns=frame.columns)


def answers(model, rows):
    if not hasattr(model, "classes_"):
        return {"score": model._scores(rows)[:, 0], "prediction": model.predict(rows)}
    scores, probabilities = model.decision_function(rows), model.predict_proba(rows)
    if len(model.classes_) == 2:
        points = {"points": model.points(rows)} if hasattr(model, "points") else {}
        return {"score": scores, "probability": probabilities[:, 1], **points}
    found = {f"score_{own}": scores[:, at] for at, own in enumerate(model.classes_)}
    found |= {f"probability_{own}": probabilities[:, at] for at, own in enumerate(model.classes_)}
    return found | {"prediction": model.predict(rows)}


def reason_codes(model, rows, reasons, direction="both", wording=None, groups=None, **more):
    """From `wf.shapley` and `wf.reasons`, which share no code with the query."""
    label = more.get("label", "bad" if hasattr(model, "points") else None)
    background, cut = more.get("background"), more.get("threshold")
    own = background is None or isinstance(background, str)
    data = model._reference() if own else background
    p = wf.Predictor(model, data, units="raw", label=label, threshold=cut)
    why = wf.shapley(p, rows, groups=groups, background=background if own else None)
    assert why.provenance.exact
    codes = wf.reasons(why, top=reasons, direction=direction, wording=wording).codes
    if cut is not None:
        told = p.replace(units="probability" if p.labels else "prediction").predict(rows) > cut
        assert 0 < told.sum() < len(rows)
        codes = [own * bool(is_told) for own, is_told in zip(codes, told, strict=True)]
    padded = np.array([(*own, *[None] * (reasons - len(own))) for own in codes], object)
    return {f"reason_code_{rank + 1}": padded[:, rank] for rank in range(reasons)}


def scored(database, model, rows, **options):
    database.load(TABLE, as_arrow(rows))
    found = database.run(model.to_sql(TABLE, dialect=database.dialect, **options))
    return found.sort_values("id", ignore_index=True)


def expected(model, rows, options):
    with np.errstate(over="ignore"):
        found = answers(model, rows)
    return found | (reason_codes(model, rows, **options) if options else {})


def check(database, model, rows, options, wanted=None):
    wanted = wanted or expected(model, rows, options)
    found = scored(database, model, rows, **options)
    assert list(found.columns) == ["id", *rows.columns, *wanted]
    for name, cells in wanted.items():
        if cells.dtype.kind == "f":
            np.testing.assert_allclose(
                found[name].to_numpy(float), cells, 1e-12, 1e-11, err_msg=name
            )
        else:
            assert [None if pd.isna(own) else own for own in found[name]] == cells.tolist(), name


def in_local_time():
    """Without 2 o'clock, which comes twice on one night."""
    model, rows, options = case("times in a zone")
    local = rows["when"][rows["when"].dt.hour != 2].dt.tz_localize(None)
    return Case(model, local.to_frame(), options)


def check_on_spark(session):
    """A few of the cases, since each query takes it a second or more."""
    for own in (*map(case, ("additive", "linear counts", "times in a zone")), in_local_time()):
        check(Spark(session), *own)
