import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import whyfit as wf

rng = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "income": np.where(np.arange(40) % 8 == 0, np.nan, rng.normal(50, 9, 40).round()),
        "job": rng.choice(["part-time", "$fixed_$"], 40),
        "<b>since</b>": pd.date_range("2020-01-01", periods=40, freq="30D"),
    },
    index=range(140, 100, -1),
)


def risk(table):
    return (
        (table["job"] == "part-time") * 2.0
        - table["income"].fillna(0) / 50
        + table["<b>since</b>"].dt.month / 99
    )


@pytest.fixture(scope="module")
def why():
    return wf.shapley(wf.Predictor(risk, LOANS), LOANS)


def texts(ax):
    ax.figure.canvas.draw()
    return [
        label.get_text() for label in ax.get_yticklabels() + ax.get_xticklabels() + list(ax.texts)
    ]


def test_rows_are_picked_by_position_and_keep_their_labels(why):
    assert why[-1].values.shape == (1, 3)
    assert why[[2, 0]].to_frame().index.tolist() == [138, 140]
    pd.testing.assert_frame_equal(why[why.prediction > 0].data, LOANS[why.prediction > 0])
    assert len(list(why)) == 40
    with pytest.raises(TypeError, match="to_frame"):
        why["income"]


def test_a_result_cannot_be_changed(why):
    with pytest.raises(ValueError, match="read-only"):
        why.values[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        why.values = None


def test_importance_is_the_mean_absolute_value(why):
    np.testing.assert_array_equal(why.importance().values, np.abs(why.values).mean(axis=0))


def test_the_waterfall_runs_from_the_baseline_to_the_prediction(why):
    ax = why[0].plot(max_features=2)
    assert {"baseline", "2 other features", "this row"} <= set(texts(ax))
    first, last = ax.patches
    assert first.get_x() == pytest.approx(why.baseline[0])
    assert last.get_x() + last.get_width() == pytest.approx(why.prediction[0])
    assert "income = missing" in texts(why[0].plot())


def test_missing_values_and_levels_are_visible(why):
    assert "missing" in texts(why.plot(feature="income", color="job"))
    assert "part-time" in texts(why.plot(feature="job", color="income"))
    assert "2022" in texts(why.plot(feature="<b>since</b>"))
    swarm = why.plot()
    assert "part-time" in texts(swarm)
    assert " missing" in [text.get_text() for text in swarm.get_legend().get_texts()]
    assert "prediction" in why.plot(kind="bar").get_xlabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "kind must be one of"),
        ({"kind": "waterfall"}, "pick one"),
        ({"feature": "incom"}, "Did you mean 'income'"),
        ({"kind": "bar", "color": "job"}, "color does not apply"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused(why, options, message):
    with pytest.raises(ValueError, match=message):
        why.plot(**options)


def test_names_stay_text_in_a_notebook(why):
    assert "&lt;b&gt;since" in why._repr_html_()
    assert "<b>since" in repr(why)


def test_a_saved_result_comes_back_whole(why, tmp_path):
    why.save(tmp_path / "why.json")
    loaded = wf.load(tmp_path / "why.json")
    pd.testing.assert_frame_equal(loaded.to_frame(), why.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.data, LOANS)
    assert loaded.provenance == why.provenance
    assert repr(loaded[3]) == repr(why[3])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: json.dumps({"learner": {}}), "whyfit did not write it"),
        (lambda text: text.replace('"format_version":', '"format_version":9'), "Upgrade whyfit"),
        (lambda text: text.replace('"Attribution"', '"os.system"'), "damaged"),
        (lambda text: text.replace("[40,3]", "[41,3]"), "damaged"),
        (lambda text: "<!DOCTYPE html>" + text, "open it in a browser"),
        (
            lambda text: text.replace('"Attribution"', '"Novel"').replace(wf.__version__, "99.1"),
            "from whyfit 99.1, and holds something",
        ),
    ],
)
def test_a_spoiled_file_is_refused(why, tmp_path, spoil, message):
    path = tmp_path / "why.json"
    why.save(path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(ValueError, match=message):
        wf.load(path)


def test_a_failed_save_leaves_the_old_file(why, tmp_path, monkeypatch):
    path = tmp_path / "why.json"
    path.write_text("old")

    def fill_the_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(type(path), "replace", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        why.save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("why.json", "old")]


def test_shap_draws_numbers_on_a_numeric_axis(why):
    shap, ax = pytest.importorskip("shap"), Figure().subplots()
    shap.plots.scatter(why.to_shap()[:, "income"], ax=ax, show=False)
    assert len(ax.get_xticks()) < 12 < LOANS["income"].nunique()


def test_shap_can_draw_the_values(why):
    shap = pytest.importorskip("shap")
    explanation = why.to_shap()
    row = np.argmax(LOANS["income"].isna() & (LOANS["job"] == "part-time"))
    np.testing.assert_array_equal(explanation.values, why.values)
    assert "missing = income" in " ".join(texts(shap.plots.waterfall(explanation[row], show=False)))
