"""An additive model of a Dask frame is the model of the same rows in memory."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import whyfit as wf

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

CUTS = [0, 0, 1, 8, 8, 330, 600, 600]
COLUMNS = ["age", "months", "job", "owner", "opened", "seen", "email", "zone", "years"]


def table(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows),
            "months": np.where(rng.random(rows) < 0.1, -8, rng.integers(0, 60, rows)),
            "job": rng.choice(["nurse", "clerk", "smith"], rows),
            "owner": rng.random(rows) < 0.4,
            "opened": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "seen": [f"2023-0{month}-1{day}" for month, day in rng.integers(1, 10, (rows, 2))],
            "email": [f"p{at}@example.com" for at in range(rows)],
            "zone": rng.integers(1, 5, rows),
            "years": rng.uniform(0.5, 2, rows),
        }
    )
    frame.loc[rows - 40 :, "job"] = "actor"  # in the last partition alone, and first in order
    frame.loc[[3, 100, 200, 400, 401, 402], "job"] = ["spy", "spy", "poet", "poet", "king", "monk"]
    frame.loc[rows - 1, "opened"] += pd.Timedelta(seconds=1)
    score = np.sin(frame["age"] / 8) * (1 + frame["owner"]) / 2 + (frame["job"] == "actor")
    score += frame["months"] / 60 + (frame["months"] == -8) + (frame["zone"] == 2) / 2 - 1
    frame.loc[[0, *range(20, 60)], "age"] = np.nan
    frame.loc[[0, *range(300, 320)], "job"] = None
    noisy, counts = score + rng.normal(0, 0.3, rows), rng.poisson(frame["years"] * np.exp(score))
    weights = rng.integers(0, 4, rows)
    weights[1:8], counts[0] = 0, 0  # a partition with no weight, and one with no event
    return frame.assign(
        amount=1e6 + noisy,
        bad=(noisy > 0).astype(int),
        grade=np.select([noisy > 0.7, noisy > -0.3], ["c", "b"], "a"),
        claims=counts,
        cost=rng.gamma(5, np.exp(score)),
        loss=counts * rng.gamma(5, 1, rows),
        w=weights,
    )


def cut(frame, cuts=CUTS):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame.iloc[:0], verify_meta=False)


def assert_alike(found, expected, path="fit"):
    """Every field of the record, and so all that is predicted, shown or saved."""
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            name = field.name
            assert_alike(getattr(found, name), getattr(expected, name), f"{path}.{name}")
    elif isinstance(expected, tuple):
        assert len(found) == len(expected), path
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, f"{path}[{at}]")
    elif isinstance(expected, float | np.ndarray) and np.asarray(expected).dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=path)
    else:
        assert np.array_equal(found, expected), path


def fitted_alike(rows, target, columns=COLUMNS, **options):
    def fit(frame):
        vectors = {k: frame[options[k]] for k in ("sample_weight", "cv_groups") if k in options}
        return wf.fit_additive(frame[columns], frame[target], **options | vectors)

    found, expected = fit(rows), fit(rows.compute())
    assert type(found) is type(expected)
    assert expected.selected_columns_
    assert_alike(found._fit, expected._fit)
    return found


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("amount", {"categorical": ["zone"]}),
        ("amount", {"sample_weight": "w", "offset": "years", "special": {"zone": [2]}}),
        ("bad", {"monotone": {"months": 1, "owner": 1}, "offset": "years", "special": False}),
        ("grade", {"sample_weight": "w", "pairs": 0}),
        ("claims", {"exposure": "years", "sample_weight": "w"}),
        ("cost", {"family": "gamma", "pairs": [("age", "owner")]}),
        ("loss", {"family": "tweedie", "exposure": "years", "pairs": 0}),
    ],
    ids=["gaussian", "weighted", "binomial", "multinomial", "poisson", "gamma", "tweedie"],
)
def test_every_family_gives_the_model_in_memory(target, options):
    fitted_alike(cut(table()), target, **options)


def test_unknown_categories_are_united_and_personal_texts_withheld(tmp_path):
    model = fitted_alike(cut(table()).astype({"job": "category", "bad": "category"}), "bad")
    model.save(tmp_path / "model.json")
    saved = (tmp_path / "model.json").read_text()
    assert "actor" in saved
    assert "@example" not in saved
    assert "monk" not in saved


def test_customers_count_as_in_memory_once_each_is_in_one_partition():
    rng = np.random.default_rng(1)
    frame = table().iloc[np.arange(600) // 6].reset_index(drop=True)
    frame["customer_id"], frame["years"] = np.arange(600) // 6, rng.uniform(1, 2, 600)
    frame["amount"] += rng.normal(0, 0.1, 600)
    rows, columns = cut(frame), [*COLUMNS, "customer_id"]
    with pytest.raises(ValueError, match=r"rows.shuffle\('customer_id'\)"):
        wf.fit_additive(rows[["age", "customer_id"]], rows["amount"])
    with pytest.raises(ValueError, match="repeat one another"):
        wf.fit_additive(rows[["age", "months", "opened"]], rows["amount"])
    with pytest.raises(ValueError, match="more than one partition"):
        wf.fit_additive(rows[columns], rows["amount"], cv_groups=rows["customer_id"])
    together = rows.shuffle("customer_id", npartitions=3).persist()
    fitted_alike(together, "amount", columns, cv_groups="customer_id", sample_weight="w")


def test_the_client_examines_a_bounded_sample_and_still_finds_an_identifier(monkeypatch):
    monkeypatch.setattr("whyfit._additive.partitioned._ROWS_EXAMINED", 5)
    rows = cut(table().assign(customer_id=np.arange(600) % 300))
    with pytest.raises(ValueError, match="the same 'customer_id'"):
        wf.fit_additive(rows[["age", "customer_id"]], rows["amount"])


def test_bad_input_is_refused_with_its_cause(monkeypatch):
    frame = table()
    frame.loc[340, "claims"] = -1
    rows = cut(frame)
    X = rows[COLUMNS]
    with pytest.raises(ValueError, match=r"In partition 5: y must be 0 or more.*position 10"):
        wf.fit_additive(X, rows["claims"], family="poisson")
    with pytest.raises(TypeError, match="same Dask frame"):
        wf.fit_additive(X, frame["amount"])
    with pytest.raises(ValueError, match="zero for every row"):
        wf.fit_additive(X, rows["amount"], sample_weight=rows["w"] * 0)
    with pytest.raises(ValueError, match="only one value"):
        wf.fit_additive(X, rows["w"] * 0 + 0.1)
    with pytest.raises(ValueError, match="acts on one score"):
        wf.fit_additive(X, rows["grade"], monotone={"age": 1})
    for fit in (wf.fit_linear, wf.fit_scorecard):
        with pytest.raises(TypeError, match=r"Dask collection; pass .\.compute"):
            fit(X, rows["bad"], **({"good": 0} if fit is wf.fit_scorecard else {}))
    monkeypatch.setattr("whyfit._table.specimens.MOST_LABELS", 500)
    with pytest.raises(ValueError, match="'email' has more than 500 different labels"):
        wf.fit_additive(X, rows["amount"])


def test_the_frame_is_read_four_times_however_long_the_search():
    frame, reads = table(), []

    def part(start):
        reads.append(start)
        return frame.iloc[start : start + 300]

    rows = dd.from_delayed([dask.delayed(part)(at) for at in (0, 300)], meta=frame.iloc[:0])
    wf.fit_additive(rows[COLUMNS], rows["bad"])
    assert sorted(reads) == [0] * 4 + [300] * 4


def test_rounding_does_not_choose_between_twin_columns():
    frame = table()
    frame = frame.assign(days=frame["age"] * 365, tenant=~frame["owner"], weeks=frame["age"] * 52)
    for cuts in (CUTS, [0, 77, 301, 600]):
        fitted_alike(cut(frame, cuts), "amount", [*COLUMNS, "days", "tenant", "weeks"])
