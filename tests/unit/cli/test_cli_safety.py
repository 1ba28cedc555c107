"""Damaged model files give one line, and outputs lose nothing."""

import decimal
import io
import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._files import write_text
from whyfit._table.files import reader

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="pipes, signals and memory caps")

rng = np.random.default_rng(0)
X = pd.DataFrame({"pay": rng.normal(size=120), "term": pd.Categorical(rng.choice([6, 1, 3], 120))})
Y = X["pay"] + (X["term"] == 3)


@pytest.fixture(scope="module")
def model():
    return wf.fit_linear(X, Y)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("rows.csv", index=False)
    model.save("model.json")
    return tmp_path


def whyfit(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    assert not code or (result.stderr.startswith("error: ") and result.stderr.count("\n") == 1)
    return result


def saved_booster(name):
    if name.startswith("lightgbm"):
        options = {"min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
        booster = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=2, **options)
        booster.fit(X, Y).booster_.save_model(name)
    elif name.startswith("xgboost"):
        options = {"max_depth": 2, "enable_categorical": True}
        booster = pytest.importorskip("xgboost").XGBRegressor(n_estimators=2, **options)
        booster.fit(X, Y).save_model(name)
    else:
        options = {"verbose": 0, "allow_writing_files": False, "one_hot_max_size": 3}
        booster = pytest.importorskip("catboost").CatBoostRegressor(2, depth=2, **options)
        booster.fit(X, Y, ["term"]).save_model(name, format=name.split(".")[1])
    return booster


EVERY_CUT = """
import resource, sys
from pathlib import Path
from whyfit._predictor.model_files import loading
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for name in sys.argv[1:]:
    whole, cut = Path(name).read_bytes().rstrip(), Path("cut")
    for size in {*range(0, len(whole), 41), *range(len(whole) - 60, len(whole))}:
        cut.write_bytes(whole[:size])
        try:
            loading.open_model(cut, loading.kind_of(cut), False)
        except ValueError as error:
            assert str(error).startswith("cut "), error
        else:
            sys.exit(f"{name} was loaded from {size} bytes")
"""


NOISY_SOLVER = """
import ctypes
from scipy import optimize
from whyfit._cli.app import main

def milp(*given, solve=optimize.milp, **options):
    ctypes.CDLL(None).puts(b"from the solver")
    return solve(*given, **options)

optimize.milp = milp
main()
"""


@linux_only
@pytest.mark.parametrize("output", ["", "-o /dev/stdout"])
def test_what_a_solver_prints_from_c_stays_out_of_the_results(output):
    X[:2].to_csv("two.csv", index=False)
    line = "explain two.csv --model model.json --background rows.csv --recourse --threshold 0.5"
    command = [sys.executable, "-c", NOISY_SOLVER, *f"{line} --format json {output}".split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(json.loads(done.stdout)) == 2 and "from the solver" in done.stderr


@linux_only
def test_a_model_file_that_is_cut_anywhere_is_refused_by_name():
    names = ["lightgbm.txt", "xgboost.ubj", "xgboost.json", "catboost.json"]
    for name in names:
        saved_booster(name)
    one_thread = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    line = [sys.executable, "-c", EVERY_CUT, *names]
    done = subprocess.run(line, capture_output=True, text=True, env=one_thread, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("lightgbm.txt", b"left_child=", b"left_child=0 "),
        ("lightgbm.txt", b"split_feature=0", b"split_feature=9"),
        ("lightgbm.txt", b"num_cat=", b"num_cot="),
        ("xgboost.json", b'"left_children":[1', b'"left_children":[0'),
        ("xgboost.json", b'"split_indices":[0', b'"split_indices":[9'),
        ("xgboost.json", b'"tree_info":[0', b'"tree_info":[7'),
        ("catboost.json", b'"split_index":', b'"split_index":9999'),
    ],
)
def test_a_tree_that_points_outside_itself_is_refused(folder, name, before, after):
    saved_booster(name)
    (folder / name).write_bytes((folder / name).read_bytes().replace(before, after, 1))
    assert f"error: {name} " in whyfit(f"explain rows.csv --model {name}", code=1).stderr


@pytest.mark.parametrize("name", ["lightgbm.txt", "xgboost.json"])
def test_a_model_file_from_a_windows_editor_predicts_the_same(folder, name):
    booster, text = saved_booster(name), (folder / name).read_text()
    text = json.dumps(json.loads(text), indent=1) if name.endswith("json") else text
    # LightGBM prints a warning about a setting from another release.
    text = text.replace("[boosting:", "[from_another_release: 1]\n[boosting:")
    (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    frame = pd.read_csv(io.StringIO(whyfit(f"explain rows.csv --model {name}").stdout))
    np.testing.assert_allclose(frame["prediction"], booster.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ("--model model.json --columns deep", "protected = "),
        ("--model deep", '{"learner":'),
        ("--model deep", '{"features_info":'),
        ("--model deep", '{"format":"whyfit","content":'),
    ],
)
def test_a_deeply_nested_file_is_refused_by_name(folder, flags, start):
    (folder / "deep").write_text(start + "[" * 100_000 + "]" * 100_000 + "}" * (start[0] == "{"))
    assert "error: deep" in whyfit(f"explain rows.csv {flags} -q", code=1).stderr


@pytest.mark.parametrize(
    "line",
    [
        "explain rows.csv --model model.json --model=other.json",
        "fit rows.csv -t y --target pay",
        "report rows.csv -t y --seed 1 --seed 2",
        "demo -o a.html --output b.html",
    ],
)
def test_a_flag_that_takes_one_value_is_refused_twice(line):
    assert "more than once" in whyfit(line, code=1).stderr


def test_special_codes_and_a_header_are_given_by_flags():
    months = np.where(np.arange(120) % 6, rng.integers(0, 30, 120), 7 + np.arange(120) % 12 // 6)
    X.assign(months=months, y=Y).to_csv("bare.csv", index=False, header=False)
    whyfit("fit bare.csv --header pay,term,months,y -t y --special months=7 --special MONTHS=8")
    assert wf.load("model.json").special_ == {"months": (7, 8)}
    assert "COLUMN=CODES" in whyfit("fit rows.csv -t y --special pay -q", code=1).stderr


@linux_only
def test_an_output_keeps_its_permissions_and_its_link(folder, model):
    (folder / "real.json").touch(0o640)
    (folder / "link.json").symlink_to("real.json")
    model.save("link.json")
    assert (folder / "link.json").is_symlink()
    assert stat.S_IMODE((folder / "real.json").stat().st_mode) == 0o640
    assert (folder / "real.json").read_bytes() == (folder / "model.json").read_bytes()


@linux_only
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_output_may_be_a_pipe(folder, form):
    X[:3].to_csv("rows.csv", index=False)
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        whyfit(f"explain rows.csv --model model.json -o pipe --format {form}")
        frame = getattr(pd, f"read_{form}")(io.BytesIO(pipe.read()))
    assert frame["row"].tolist() == [2, 3, 4]
    assert (folder / "pipe").is_fifo()


@linux_only
def test_a_file_that_the_shell_holds_open_is_added_to(folder):
    with (folder / "log").open("a") as log:
        print("before", file=log, flush=True)
        write_text(f"/dev/fd/{log.fileno()}", "after\n")
    assert (folder / "log").read_text() == "before\nafter\n"


@linux_only
def test_a_full_disk_is_reported_with_the_outputs_name():
    result = whyfit("explain rows.csv --model model.json -q -o /dev/full", code=1)
    assert "No space left on device: '/dev/full'" in result.stderr


@pytest.mark.parametrize("locked", ["out.json", "."])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(folder, monkeypatch, locked):
    (folder / "out.json").touch()
    # The real permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).samefile(locked))
    assert "read-only" in whyfit("fit absent.csv -t y -o out.json", code=1).stderr


@linux_only
def test_a_terminated_process_leaves_the_old_file_and_nothing_else(folder):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    code = (
        "import signal; from whyfit._files import replacing\n"
        "with replacing('model.json') as stream:\n"
        "    stream.write(b'half'); signal.raise_signal(signal.SIGTERM)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGTERM
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize("form", ["csv", "tsv", "json", "parquet"])
def test_identifiers_come_out_as_they_were_written(form):
    ids = ["007", "NA", " a b ", "1e5", "-17", "+44 20 7946-0958", "@ann", 'x,"y"\tz', "=1+1"]
    rows = pd.DataFrame({"ref": ids, "pay": "01.50", "term": "3.0"})
    rows.to_csv("rows.csv", index=False)
    result = whyfit(f"explain rows.csv --model model.json --id ref --id pay -o why.{form}")
    if form in ("csv", "tsv"):
        sep = "," if form == "csv" else "\t"
        frame = pd.read_csv(f"why.{form}", sep=sep, dtype=str, keep_default_na=False)
        rows.loc[8, "ref"] = "'=1+1"
        assert "apostrophe" in result.stderr
    elif form == "json":
        frame = pd.DataFrame(json.loads(Path("why.json").read_text()))
    else:
        frame = pd.read_parquet("why.parquet")
    assert frame[["ref", "pay"]].to_numpy().tolist() == rows[["ref", "pay"]].to_numpy().tolist()


def test_stored_identifiers_keep_their_values_across_parts(monkeypatch):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    ids = {
        "large": [None, *range(2**60, 2**60 + 1000)],
        "digits": [decimal.Decimal(1)] * 1000 + [decimal.Decimal(10**25 + 1)],
        "late": [None] * 1000 + ["a"],
    }
    parquet.write_table(
        arrow.table(ids | {"pay": [0.5] * 1001, "term": [3] * 1001}), "rows.parquet"
    )
    line = "explain rows.parquet --model model.json --id large --id digits --id late"
    whyfit(f"{line} -o why.parquet")
    assert parquet.read_table("why.parquet", columns=list(ids)).to_pydict() == ids
    last = whyfit(line).stdout.splitlines()[-1]
    assert last.startswith(f"1001,{2**60 + 999},{10**25 + 1},a,")
