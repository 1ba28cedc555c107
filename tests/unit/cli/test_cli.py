import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._table.files import reader

rng = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "income": np.where(rng.random(400) < 0.1, np.nan, rng.normal(50, 15, 400).round(1)),
        "debt": rng.integers(0, 40, 400),
        "job": pd.Categorical(rng.choice(["fixed", "=1+1", "part-time"], 400)),
    }
)
RISK = LOANS["debt"] / 10 - LOANS["income"].fillna(30) / 20 + (LOANS["job"] == "part-time")
STATUS = np.where(RISK + rng.logistic(size=400) / 2 > 0, "bad", "good")
BAD = (STATUS == "bad").astype(int)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.assign(Status=STATUS).to_csv("loans.csv", index=False)
    return tmp_path


def whyfit(line, *more, code=0):
    result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout))


def shapley_columns(frame):
    return frame[[f"shapley_{name}" for name in LOANS]].to_numpy()


def test_fit_saves_the_model_that_the_library_fits_and_prints_its_summary():
    result = whyfit("fit loans.csv --target status")
    direct = wf.fit_linear(LOANS, STATUS)
    np.testing.assert_allclose(
        wf.load("model.json").predict_proba(LOANS), direct.predict_proba(LOANS)
    )
    np.testing.assert_allclose(table_of(result)["effect"], direct.summary()["effect"])
    assert "'=1+1" in result.stdout
    assert "log-odds of Status = good" in result.stderr


def test_a_european_export_gives_the_same_model():
    text = LOANS.assign(Status=STATUS).to_csv(index=False, sep=";", decimal=",", na_rep="N/A")
    with open("export.csv", "w", encoding="utf-8-sig", newline="\r\n") as file:  # noqa: PTH123
        file.write(f"Loans of 2024\n\n{text}\nTotal;1;;\n")
    assert whyfit("fit export.csv -t STATUS").stdout == whyfit("fit loans.csv -t Status").stdout


def test_identifiers_leaks_totals_and_rows_without_a_target_are_reported():
    table = LOANS.assign(
        loan_id=rng.permutation(9000)[:400],
        name=[f"person {at}" for at in range(400)],
        written_off=BAD * rng.uniform(1, 9, 400),
        country="BD",
        Status=STATUS,
    )
    table.loc[5, "Status"] = None
    total = table.sum(numeric_only=True).to_frame().T.assign(loan_id="Total")
    pd.concat([table, total]).set_index("loan_id").to_csv("more.csv")
    notes = whyfit("fit more.csv -t Status").stderr
    assert "'loan_id', 'name': it looks like an identifier" in notes
    assert "'written_off': it gives 'Status' away" in notes
    assert "'country': every row has the same value" in notes
    assert "1 row with no 'Status', first row 7" in notes
    assert "row 402, a totals row" in notes
    assert wf.load("model.json").feature_names_in_.tolist() == list(LOANS)
    whyfit("fit more.csv -t Status --keep written_off --drop JOB")
    assert wf.load("model.json").feature_names_in_.tolist() == ["income", "debt", "written_off"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report absent.csv -t Status", "absent.csv does not exist"),
        ("report loans.csv -t Staus", "Did you mean 'Status'?"),
        ("report loans.csv", "--target"),
        ("report empty.csv -t Status", "empty"),
        ("report header.csv -t Status", "no rows"),
        ("report one.csv -t Status", "only one value, 'bad'"),
        ("report loans.csv -t Status -o nowhere/r.html", "does not exist"),
        ("report loans.csv -t Status -o loans.csv", "also an input"),
        ("report loans.csv -t Status --label god", "Did you mean 'good'?"),
        ("report loans.csv -t Status --columns typo.toml", "typo.toml: labels: there is no column"),
        ("report loans.csv -t Status --columns late.toml", "before the first [section]"),
        ("report loans.csv -t Status --columns flat.toml", "must be a mapping"),
        ("report loans.csv --model cut.json --keep debt", "--keep"),
        ("fit loans.csv -t Status --rule best", "rule must be one of"),
        ("explain loans.csv", "--model"),
        ("explain loans.csv --model loans.csv", "not a model file"),
        ("explain loans.csv --model cut.json", "cut short"),
        ("explain loans.csv --model cut.json -o out.xls", "ending must be one of"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(folder, line, message):
    (folder / "empty.csv").write_text("")
    (folder / "flat.toml").write_text('[levels]\njob = "work"')
    (folder / "header.csv").write_text("income,Status\n")
    (folder / "cut.json").write_text('{"format":"whyfit",')
    (folder / "typo.toml").write_text('[labels]\nincom = "pay"')
    (folder / "late.toml").write_text('[labels]\nincome = "pay"\nprotected = ["job"]')
    LOANS.assign(Status="bad").to_csv("one.csv", index=False)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    result = whyfit(line, "--quiet", code=1)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ") and result.stderr.count("\n") == 1
    assert message in result.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def saved_xgboost(name):
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True).fit(LOANS, BAD)
    model.save_model(name)
    return lambda rows: model.predict(rows, output_margin=True)


def saved_lightgbm(name):
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=5, num_leaves=8, verbose=-1).fit(LOANS, BAD)
    model.booster_.save_model(name)
    return lambda rows: model.predict(rows, raw_score=True)


def saved_catboost(name):
    from catboost import CatBoostClassifier

    options = {"cat_features": ["job"], "one_hot_max_size": 5, "allow_writing_files": False}
    model = CatBoostClassifier(iterations=5, depth=3, verbose=0, **options).fit(LOANS, BAD)
    model.save_model(name, format=name.split(".")[1])
    return lambda rows: model.predict(rows, prediction_type="RawFormulaVal")


def saved_skops(name):
    import skops.io

    coder = make_column_transformer((OrdinalEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(coder, HistGradientBoostingClassifier(max_iter=5)).fit(LOANS, BAD)
    skops.io.dump(model, name)
    return model.decision_function


def saved_whyfit(name):
    model = wf.fit_linear(LOANS, STATUS)
    model.save(name)
    return model.decision_function


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (saved_whyfit, "m.json"),
        (saved_xgboost, "m.json"),
        (saved_xgboost, "m.ubj"),
        (saved_lightgbm, "m.txt"),
        (saved_catboost, "m.cbm"),
        (saved_catboost, "m.json"),
        (saved_skops, "m.skops"),
    ],
)
def test_explain_equals_brute_force_for_every_kind_of_model_file(save, name):
    predict = save(name)
    LOANS[:6][["job", "debt", "income"]].to_csv("new.csv", index=False)
    LOANS[100:130].to_parquet("background.parquet")
    frame = table_of(whyfit(f"explain new.csv --model {name} --background background.parquet"))
    expected = brute_force_shapley(predict, LOANS[:6], LOANS[100:130])
    np.testing.assert_allclose(shapley_columns(frame), expected, atol=1e-6)
    np.testing.assert_allclose(frame["prediction"], predict(LOANS[:6]), atol=1e-6)
    assert frame["row"].tolist() == [2, 3, 4, 5, 6, 7]
    assert set(frame["units"]) == {"log_odds"}


def test_a_file_that_can_run_code_needs_trust(folder):
    import skops.io

    model = HistGradientBoostingClassifier(max_iter=2).fit(LOANS, BAD)
    (folder / "m.bin").write_bytes(pickle.dumps(model))
    skops.io.dump(make_pipeline(FunctionTransformer(pd.DataFrame), model), "m.skops")
    for name in ("m.bin", "m.skops"):
        assert "--trust-pickle" in whyfit(f"explain loans.csv --model {name}", code=1).stderr
    assert len(table_of(whyfit("explain loans.csv --model m.bin --trust-pickle"))) == 400


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("pyarrow.parquet", "fit t.parquet -t Status"),
        ("pyarrow.parquet", "explain absent.csv --model absent.json -o why.parquet"),
        ("python_calamine", "fit t.xlsx -t Status"),
        ("skops.io", "explain loans.csv --model m.skops"),
        ("xgboost", "explain loans.csv --model xgboost"),
        ("lightgbm", "explain loans.csv --model lightgbm"),
        ("catboost", "explain loans.csv --model catboost"),
        ("xgboost", "explain loans.csv --model m.pkl --trust-pickle"),
    ],
)
def test_a_missing_package_is_named(folder, monkeypatch, package, line):
    starts = {"xgboost": '{"learner"', "lightgbm": "tree\n", "catboost": "CBM1"}
    starts |= {"m.pkl": "cxgboost\nBooster\n.", "t.parquet": "", "t.xlsx": ""}
    for name, text in starts.items():
        (folder / name).write_text(text)
    zipfile.ZipFile("m.skops", "w").close()
    monkeypatch.setitem(sys.modules, package, None)
    assert whyfit(line, code=1).stderr.endswith(f"pip install {package.partition('.')[0]}\n")


def test_every_format_holds_the_same_rows_however_the_file_is_cut(folder, monkeypatch):
    saved_whyfit("m.json")
    many = pd.concat([LOANS] * 6).sort_values("job").assign(ref=[f"={at:05}" for at in range(2400)])
    many.to_csv("many.csv", index=False)
    line = "explain many.csv --model m.json --id ref --reasons 1"
    whole = table_of(whyfit(line))
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    whyfit(line, "-o", "out.parquet")
    records = pd.DataFrame(json.loads(whyfit(line, "--format", "json").stdout))
    for frame in (pd.read_parquet("out.parquet"), records):
        np.testing.assert_allclose(shapley_columns(frame), shapley_columns(whole), rtol=1e-12)
        assert frame["ref"].tolist() == many["ref"].tolist()
        assert frame["reason_1"].tolist() == whole["reason_1"].tolist()
    assert whole["ref"][0] == "'=00000"


def test_a_fault_late_in_the_file_leaves_no_output(folder, monkeypatch):
    saved_whyfit("m.json")
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    (folder / "many.csv").write_text(pd.concat([LOANS] * 6).to_csv(index=False) + "12 kg,1,fixed\n")
    result = whyfit("explain many.csv --model m.json", code=1)
    assert "row 2402, column 'income': '12 kg'" in result.stderr
    assert result.stdout == ""


def test_the_description_file_names_and_groups_the_columns(folder):
    saved_whyfit("m.json")
    (folder / "c.toml").write_text(
        '[labels]\nJOB = "কাজ"\n[groups]\nmoney = ["income", "debt"]\n', encoding="utf-8"
    )
    frame = table_of(whyfit("explain loans.csv --model m.json --columns c.toml --label BAD"))
    assert [name for name in frame if name.startswith("shapley")] == [
        "shapley_money",
        "shapley_job",
    ]
    assert set(frame["label"]) == {"bad"}
    assert frame["reason_2"].str.contains("কাজ").any()


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, whyfit, whyfit._cli.app as cli\n"
        "cli.app(['report', '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'numba', 'sklearn'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
