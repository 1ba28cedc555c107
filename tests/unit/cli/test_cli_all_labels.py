"""`whyfit explain --label all`: a line for each row and class."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app

rng = np.random.default_rng(0)
X = pd.DataFrame({"width": rng.normal(size=200).round(2), "soil": rng.choice(["a", "b"], 200)})
KIND = np.array(["ash", "elm", "oak"])[np.digitize(X["width"] + rng.normal(size=200), [-0.5, 0.5])]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X[:30].assign(tag=np.arange(30) + 100).to_csv("trees.csv", index=False)


def explain(options, code=0):
    line = f"explain trees.csv --id tag {options}"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result.stderr if code else pd.read_csv(io.StringIO(result.stdout))


def assert_each_label_gets_its_own_lines(options, labels):
    every = explain(f"{options} --label all")
    assert every["tag"].tolist() == np.repeat(np.arange(30) + 100, 3).tolist()
    for at, label in enumerate(labels):
        alone = explain(f"{options} --label {label}")
        pd.testing.assert_frame_equal(every[at::3].reset_index(drop=True), alone, atol=1e-12)


def test_each_class_of_a_linear_model_gets_the_lines_that_it_would_get_alone():
    wf.fit_linear(X, KIND).save("model.json")
    assert_each_label_gets_its_own_lines("--model model.json", ["ash", "elm", "oak"])
    assert "--label all" in explain("--model model.json", code=1)
    assert "about one class" in explain("--model model.json --label all --adverse", code=1)


@pytest.mark.parametrize("units", ["raw", "probability"])
def test_so_does_each_class_of_a_booster_by_its_training_counts(units):
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X[["width"]], KIND)
    model.booster_.save_model("model.txt")
    assert_each_label_gets_its_own_lines(f"--model model.txt --units {units}", range(3))
