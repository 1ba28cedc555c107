"""Files that an earlier release saved still open, whole. See docs/development.md."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from public_surface import RETURNED
from saved_files import FILES, FIXTURES, answers, draw, parcels, pinned_in, price, scans

import whyfit as wf
from whyfit._records import saving
from whyfit._records.record import BY_NAME

NAMES = [f"{path.parent.name}/{path.stem}" for path in FILES]
MODELS = [name for name in NAMES if re.search("/Table|/Additive|/Scorecard", name)]
RESULTS = [name for name in NAMES if name not in MODELS]
NEWEST = f"format-{saving.FORMAT_VERSION}"


@pytest.fixture(params=sorted({path.parent.name for path in FILES}))
def version(request):
    return request.param


def path_of(name):
    return FIXTURES / f"{name}.json"


def type_of(name):
    return path_of(name).stem.split("-")[0]


def load(name):
    return wf.load(path_of(name))


def content(path):
    return json.loads(path.read_text("ascii"))["content"]


def assert_kept(old, new, where):
    """Equal, but for fields that were added since: the format allows those."""
    assert type(new) is type(old), where
    if where.endswith(".options"):  # the estimator's, which gains some
        assert_kept(dict(old["value"]), dict(new["value"]), f"{where}.value")
    elif isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            assert_kept(old[key], new[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for at, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{where}[{at}]")
    elif where.endswith(".dtype") and old == "str" and pd.__version__.startswith("2."):
        assert new in ("str", "object"), where
    else:
        assert new == old, where


def assert_holds(value, stored, where):
    """Compare an attribute with its JSON, read as the manual describes and not by whyfit."""
    if isinstance(stored, list):
        assert isinstance(value, tuple), where
        for part, stored_part in zip(value, stored, strict=True):
            assert_holds(part, stored_part, where)
    elif not isinstance(stored, dict):
        assert value == stored, where
    elif stored["type"] == "array" and stored["value"]["dtype"] not in ("object", "str"):
        array = stored["value"]
        assert (value.dtype.name, list(value.shape)) == (array["dtype"], array["shape"]), where
        np.testing.assert_array_equal(value.ravel(), [float(c) for c in array["cells"]], where)
    elif stored["type"] == "mapping":
        assert_holds(tuple(value.items()), stored["value"], where)
    elif stored["type"] == "float":
        np.testing.assert_equal(value, float(stored["value"]), where)
    elif stored["type"][0].isupper():
        record = BY_NAME[stored["type"]]
        assert type(value) is record.cls, where
        for key, part in stored["value"].items():
            assert_holds(getattr(value, record.keys[key].field or key), part, f"{where}.{key}")


def test_every_public_type_that_saves_has_a_file():
    savable = {name for name in wf.__all__ if hasattr(getattr(wf, name), "save")}
    savable.add("SparseAttribution")  # to users, an Attribution
    assert savable | {cls.__name__ for cls in RETURNED if hasattr(cls, "save")} == {
        type_of(name) for name in NAMES if name.startswith(NEWEST)
    }


def test_every_part_of_the_format_is_in_some_file():
    for name in wf.__all__:  # a record is stated when its module is imported
        getattr(wf, name)
    text = "".join(path.read_text("ascii") for path in FILES)
    assert BY_NAME.keys() <= set(re.findall(r'"type":"(\w+)"', text))


@pytest.mark.parametrize("name", NAMES)
def test_saving_again_loses_nothing(name, tmp_path):
    loaded = load(name)
    assert type(loaded).__name__ == type_of(name)
    loaded.save(tmp_path / "again.json")
    assert_kept(content(path_of(name)), content(tmp_path / "again.json"), name)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_the_values_in_its_file(name):
    assert_holds(load(name), content(path_of(name)), name)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_prints_frames_and_plots(name):
    result = load(name)
    assert (result.title if type_of(name) == "Report" else result.provenance.algorithm) in repr(
        result
    )
    assert '<b>"$x$"' not in result._repr_html_()
    assert not result.to_frame().empty
    ax = Figure().subplots()
    assert result.plot(ax=ax) is ax
    assert ax.has_data() or ax.texts
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("name", "columns"),
    {
        "Anchor": "feature condition precision coverage",
        "Audit": "check status message",
        "Effect": "sent effect std_error count",
        "Importance": "feature importance std_error",
        "Interactions": "feature other_feature importance effect std_error",
        "LocalFit": "feature condition effect std_error",
        "Reasons": "rank feature code effect std_error protected sentence",
        "Surrogate": "term weight coverage",
    }.items(),
)
def test_frames_keep_their_released_columns(version, name, columns):
    assert list(load(f"{version}/{name}").to_frame()) == columns.split()


@pytest.mark.parametrize("name", ["Attribution", "Decomposition", "LocalFit", "Reasons"])
def test_frames_about_rows_are_indexed_by_the_rows_labels(version, name):
    index = load(f"{version}/{name}").to_frame().index
    assert (index.name, index.unique().tolist()) == ("parcel", ["p5", "p10", "p15"])


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_summarises_and_plots(name):
    model, stored = load(name), content(path_of(name))["value"]
    assert type_of(name) in repr(model)
    assert draw(model, Figure().subplots()).has_data()
    named = set(model.summary()["column"]) - {"(intercept)", "(base points)"}
    assert named == set(model.selected_columns_) != set()
    if "/Table" in name:
        assert model.alpha_ == stored["alpha"]
        assert model.plot_cv(ax=Figure().subplots()).has_data()


@pytest.mark.parametrize(
    "name", [n for n in NAMES if re.search("/Table|/Additive|/Scorecard|/Anchor|/Surr", n)]
)
def test_what_predicts_still_gives_the_same_answers(name):
    said, path = answers(load(name)), path_of(name)
    expected = json.loads(pinned_in(path.parent).read_text("ascii"))[path.stem]
    assert said.keys() == expected.keys()
    for method, pinned in expected.items():
        assert len(np.unique(pinned)) > 1
        if np.asarray(pinned).dtype.kind == "f":
            np.testing.assert_allclose(said[method], pinned, rtol=1e-12)
        else:
            assert said[method] == pinned


def test_saved_rows_come_back_as_they_went_in(version):
    why, rows = load(f"{version}/Attribution"), parcels().iloc[1:4]
    # The default dtypes of text and time differ between releases of pandas.
    pd.testing.assert_frame_equal(why.data, rows, check_dtype=False, check_index_type=False)
    assert why.data["size"].dtype == rows["size"].dtype
    assert why.data[2024].dtype == "Int8"
    np.testing.assert_allclose(why.values.sum(axis=1) + why.baseline, price(rows))


def test_cells_that_floats_cannot_hold_come_back_exactly():
    rows = load("format-2/Examples-exact").rows
    assert {type(cell) for cell in rows["depot"]} >= {type(None), float}
    for name, cells in scans().loc[rows.index].items():
        assert list(map(repr, rows[name])) == list(map(repr, cells))
