"""Rows by identifier, the target's name on each figure, plain words, and what the marks show."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._report import plot
from whyfit._report.marks import SIDE, Span
from whyfit._report.plain_words import plain_notes, plainly
from whyfit._report.rendering import isolated
from whyfit._report.swarms import _direction

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def table(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X, (2 * X["a"] - X["b"] + rng.normal(size=rows)).rename("price")


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def offered(page):
    return [html.unescape(name) for name in re.findall("<option>(.*?): ", page)]


def section(page, name):
    return page.partition(f'<section id="{name}"')[2].partition("</section>")[0]


def numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+", text.replace("−", "-"))]


# Identifiers


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_show_adds_every_row_of_an_identifier_and_long_numbers_stay_whole(library):
    X, y = table(60)
    p = wf.Predictor(LinearRegression().fit(X, y), X[:20])
    rows = X.assign(account=2**60 + np.arange(60) // 2)
    if library != "pandas":
        module = pytest.importorskip(library)
        rows = (module.from_pandas if library == "polars" else module.table)(rows)
    page = wf.report(p, rows, y, id="account", show=2**60 + 3, n_rows=1).html
    top = p.predict(X).argmax()
    assert offered(page) == [f"{2**60 + at // 2} (row {at})" for at in (6, 7, top)]
    assert set(re.findall(r"\d{19}", page)) == {str(2**60 + at // 2) for at in (6, top)}
    assert f"predicted price of {p.predict(X)[6]:.4g}" in page and "identifiers and cells" in page


def test_without_id_a_row_is_found_by_its_label_and_no_identifier_is_shown():
    X, y = table(60)
    p = wf.Predictor(LinearRegression().fit(X, y), X[:20])
    rows = X.assign(account=[f"K{at}x" for at in range(60)])[10:]
    page = wf.report(p, rows, show=[12, 12], n_rows=0).html
    assert offered(page) == ["Row 12"] and not re.search(r"K\d+x", page)
    assert "holds no record" in wf.report(p, rows, id="account", n_rows=0).html
    with pytest.raises(ValueError, match=r"no row is called 'K12x'.*identifiers with id"):
        wf.report(p, rows, show="K12x")
    with pytest.raises(ValueError, match="X has no column 'acount'"):
        wf.report(p, rows, id="acount")


@pytest.mark.parametrize("is_saved", [False, True])
def test_the_command_shows_any_row_of_the_file_even_one_with_no_outcome(tmp_path, is_saved):
    X, y = table(100)
    ids = [f"{at:04d}" for at in y.rank().astype(int)]  # as a column, it would give the target away
    X.assign(Code=ids, price=y.mask(y.index == 0)).to_csv(tmp_path / "t.csv", index=False)
    (model := wf.fit_linear(X, y, cv=2)).save(tmp_path / "m.json")
    line = f"report {tmp_path}/t.csv -t price --id code --rows 1 -o {tmp_path}/r.html"
    line += f" --model {tmp_path}/m.json" * is_saved
    wanted = "".join(f" --show {one}" for one in ids[:4])
    done = CliRunner().invoke(app, (line + wanted).split(), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr

    page = (tmp_path / "r.html").read_text("utf-8")
    names, rows = offered(page), [text_of(row) for row in page.split("<article")[1:]]
    assert len(names) == 5 and set(names) <= {f"{one} (row {at + 2})" for at, one in enumerate(ids)}
    for at in range(4):
        [row] = (row for row in rows if f"{ids[at]} (row {at + 2})" in row)
        assert f"a = {X['a'][at]:.4g}" in row
        assert (f"Actually price = {y[at]:.4g}" in row) == ("Actually" in row) == (at > 0)
        assert not is_saved or f"price of {model.predict(X)[at]:.4g}" in row
    assert ("used in fitting" in page) != is_saved and "Code" not in page
    refused = CliRunner().invoke(app, [*line.split(), "--show", "7"], catch_exceptions=False)
    assert refused.exit_code and "--show: no row is called '7'" in refused.stderr


# Words


def test_three_classes_are_named_with_the_target_and_the_audit_says_which_it_covers():
    X, y = table(200)
    y = pd.qcut(y, 3, ["C", "B", "A"]).astype(str).rename("grade")
    model = LogisticRegression().fit(X, y)
    report = wf.report(wf.Predictor(model, X[:50]), X, y, n_rows=1)
    captions = re.findall("<figcaption>(.*?)</figcaption>", report.html)
    assert len(captions) > 6 and all("grade" in caption for caption in captions)
    assert report.summary[-1].startswith("The audit of grade = A alone")
    assert "The other classes were not audited." in section(report.html, "audit")
    counts = metrics.confusion_matrix(y, model.predict(X))
    precision, recall = counts.diagonal() / counts.sum(0), counts.diagonal() / counts.sum(1)
    line = "B {} {} {} {:.0%} {:.0%}".format(*counts[1], recall[1], precision[1])
    assert line in text_of(report.html)


def test_two_classes_get_the_confusion_with_recall_and_precision():
    X, y = table(200)
    y = (y > 1).astype(int).rename("late")
    model = LogisticRegression().fit(X, y)
    page = text_of(wf.report(wf.Predictor(model, X[:50]), X, y, n_rows=0).html)
    (passed, alarms), (missed, caught) = metrics.confusion_matrix(y, model.predict(X))
    assert f"Really late = 1 {caught} (caught) {missed} (missed)" in page
    assert f"All others {alarms} (false alarms) {passed} (rightly passed)" in page
    assert f"(recall) {caught / (caught + missed):.1%}" in page
    assert f"(precision) {caught / (caught + alarms):.1%}" in page
    assert f"It catches {caught / (caught + missed):.0%} of the rows with late = 1" in page


def test_an_audit_that_finds_much_names_the_target_and_no_option_or_function():
    X, y = table(200)
    X["twin"], X["sex"] = X["a"] + X["b"] / 50, np.where(X["a"] > 0, "m", "f")
    p = wf.Predictor(lambda t: t["a"] * t["twin"] + 3 * (t["sex"] == "m"), X[:100])
    page = wf.report(p, X[100:].assign(a=X["a"] + 0.1), y[100:], protected="sex", n_rows=1).html
    audit = text_of(section(page, "audit"))
    assert audit.count("Failed") >= 2 and "moves its predicted price by" in audit
    assert not re.search(r"\w=|--\w|`|\w_\w|\w\(|Python|seed|baseline", audit)
    assert all("price" in one for one in re.findall("<figcaption>(.*?)</figcaption>", page))


def test_advice_for_the_caller_goes_but_a_name_that_looks_like_it_stays():
    message = "It uses 'a=1. b'. To do so, pass groups=. `drift` gives more. Nothing to do."
    assert plainly(message) == "It uses 'a=1. b'."


@pytest.mark.parametrize(
    ("note", "shown"),
    [
        ("Left out 'a --b'. To model it, name it with --keep.", "Left out 'a --b'."),
        ("These figures mislead: pass sample_weight too.", "These figures mislead."),
        ("Have 'sex' reviewed; whyfit.audit measures it.", "Have 'sex' reviewed."),
        (
            "It seems to have been fitted with init_score.",
            "It seems to have been fitted with an offset.",
        ),
        ("day=1.csv: 'base_margin' is new. Raise max_iter.", "day=1.csv: 'base_margin' is new."),
        (
            "The fit did not converge at alpha=0.1: it stopped.",
            "The fit did not converge: it stopped.",
        ),
    ],
)
def test_a_note_keeps_its_finding_and_loses_its_advice(note, shown):
    assert plain_notes([note]) == [shown]


@pytest.mark.parametrize("code", ["tol=0.1", "(--keep)", "`Booster.save_model`", "whyfit.audit"])
def test_a_finding_that_cannot_be_told_without_code_is_only_pointed_to(code):
    [shown] = plain_notes([f"It needs {code} here. So it does."])
    assert shown.startswith("A technical note is left out")


def test_a_page_states_the_findings_of_notes_that_begin_with_a_keyword():
    X, y = table(80)
    p = wf.Predictor(LinearRegression().fit(X, y), X[:30])
    given = {"cv_groups": np.arange(80) // 2, "groups": "auto", "n_rows": 1}
    report = wf.report(p, X, y, sample_weight=(1 + y.abs()).sort_values(), **given)
    notes, page = " ".join(report.provenance.notes), text_of(report.html.partition("<body>")[2])
    for code, words in [
        ("cv_groups label", "Rows that belong together (40 groups)"),
        ("groups='auto'", "whyfit joined the columns"),
        ("sample_weight has", "was matched by position"),
    ]:
        assert code in notes and code not in page and words in page


def test_the_command_names_no_flag_on_a_page_that_compares_a_file_with_itself(tmp_path):
    X, y = table(30)
    X.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(LinearRegression().fit(X, y)))
    line = f"report {tmp_path}/t.csv --model {tmp_path}/m.pkl --trust-pickle --rows 0"
    CliRunner().invoke(app, [*line.split(), "-o", f"{tmp_path}/r.html"], catch_exceptions=False)
    page = text_of(section((tmp_path / "r.html").read_text("utf-8"), "summary"))
    assert "depend on the others in the file" in page and "--" not in page


def test_a_steep_rise_after_a_rippled_flat_has_a_direction_and_a_valley_has_none():
    ranks = np.arange(200.0)
    hinge = np.where(ranks < 170, -ranks / 2000, (ranks - 170) / 10)
    assert _direction(ranks, hinge) == "high values tend to raise it"
    assert _direction(ranks, -1e-200 * hinge) == "high values tend to lower it"
    assert _direction(ranks, (ranks - 100) ** 2) == "no single direction"


def test_a_page_on_the_reference_rows_claims_no_check_of_them_and_names_the_class_once():
    X, y = table(100)
    y = (y > 0).astype(int).rename("late")
    p = wf.Predictor(LogisticRegression().fit(X, y), X, threshold=0.3)
    page = text_of(wf.report(p, X, y, n_rows=1).html)
    assert "Not run Are these rows like the reference rows?" in page
    assert "cut-off: probability of late = 1 above 30%" in page
    assert not re.search(r"late = late|label 1|X holds|pass held-out", page)


def test_a_long_name_may_break_at_its_joints_but_not_in_a_number():
    assert isolated("political.knowledge_now") == "political.<wbr>knowledge_<wbr>now"
    assert isolated("0.123456789012345678") == "0.123456789012345678"


def test_right_to_left_names_do_not_reorder_their_neighbours():
    assert isolated("العمر (سنة) = -5 <") == "<bdi>العمر (سنة)</bdi> = -5 &lt;"
    assert isolated("on מין, גיל and x") == "on <bdi>מין</bdi>, <bdi>גיל</bdi> and x"


# Marks


def test_a_curve_and_a_waterfall_are_drawn_where_the_model_puts_them():
    X, _ = table(100)
    page = wf.report(
        wf.Predictor(lambda t: 5 * t["a"] - t["b"], X), X, positions=[3], n_rows=1
    ).html

    chart = section(page, "effects").partition("</figure>")[0]

    def read(pattern, places):
        ticks = [(10 * float(at), *numbers(text)) for at, text in re.findall(pattern, chart)]
        return np.polyval(np.polyfit(*zip(*ticks, strict=True), 1), places)

    points = numbers(re.search('class="s0" d="(.*?)"', chart)[1])
    x = read(r'x="([\d.]+)%" y="75%">(.*?)<', points[::2])
    y = read(r'x="100%" y="([\d.]+)%">(.*?)<', points[1::2])
    assert y == pytest.approx(5 * x - X["b"].mean(), abs=0.05)

    bars = re.findall(r'class="bar (\w+)" d="M(\d+) \d+ (\d+)', section(page, "rows"))
    effects = sorted((X.iloc[3] - X.mean()) * [5, -1], key=abs, reverse=True)
    lengths = [int(end) - int(start) for _, start, end in bars]
    assert [kind for kind, *_ in bars] == ["up" if effect > 0 else "down" for effect in effects]
    assert lengths[1] / lengths[0] == pytest.approx(effects[1] / effects[0], abs=0.01)
    assert bars[0][2] == bars[1][1]


@pytest.mark.parametrize("has_levels", [False, True])
def test_a_map_colours_and_quotes_only_the_cells_that_hold_rows(has_levels):
    X, noise = table(500)
    X["b"] = X["a"] + X["b"] / 2  # which leaves two corners empty
    y = X["a"] * X["b"] + noise / 10
    if has_levels:
        X["b"] = pd.cut(X["b"], [-9, -0.7, 0.7, 9], labels=["low", "mid", "top"]).astype(str)
    model = wf.fit_additive(X, y, pairs=[("a", "b")])
    pair = model.effect(("a", "b"))
    drawn = section(wf.report(wf.Predictor(model, X), X, n_rows=0).html, "interactions")

    boxes = "".join(re.findall('class="box [^"]*" d="(.*?)"', drawn))
    assert boxes.count("z") == np.count_nonzero(pair.counts) < pair.counts.size
    seen = np.ma.masked_array(pair.values, pair.counts == 0)
    if has_levels:
        said = re.findall(r"<small>(\S+) to (\S+)</small>", drawn)
        ends = np.c_[seen.min(axis=0), seen.max(axis=0)]
    else:
        said = re.findall(r"runs from (\S+) at .* to (\S+) at", drawn)
        ends = [[seen.min(), seen.max()]]
    np.testing.assert_allclose([numbers(" ".join(one)) for one in said], ends, rtol=0.01)


@given(st.floats(-5, 5), st.floats(0.01, 8), st.sampled_from(["number", "share", "factor"]))
def test_every_tick_stands_at_its_own_number_and_clear_of_the_next(low, width, form):
    span = Span(low, low + width)
    ticks = plot.axis("", span, form).ticks
    shown = np.array([numbers(text.replace(",", ""))[0] for _, text in ticks])
    values = np.log(shown) if form == "factor" else shown / (100 if form == "share" else 1)
    assert [at for at, _ in ticks] == pytest.approx(SIDE * (values - low) / width, abs=0.01)
    kept = plot.thinned(ticks)
    assert kept and all(map(plot.are_apart, kept, kept[1:]))
