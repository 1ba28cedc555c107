"""The page as its readers meet it: on a phone, in the dark, by keyboard and on paper."""

# ruff: noqa: F401, F811  (fixtures are imported, and then named as arguments)
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from browser import DESKTOP, PHONE, chromium, clipped, look, tab_to, unfold, violations, visit
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

SCRIPT = "</svg></script><img src=x onerror=alert(1)>"
BENGALI, CHINESE = (
    "মাসিক পারিবারিক আয় (টাকায়) $a_$",
    "申请人过去二十四个月内信用卡账户逾期超过三十天的累计次数",
)
ARABIC, UNBROKEN = "العمر (سنة)", "x" * 70


def table(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            BENGALI: np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            SCRIPT: rng.choice(["<b>是</b>", "{{ 7*7 }}", "--><!--", UNBROKEN], rows),
            CHINESE: rng.poisson(3, rows),
            ARABIC: rng.normal(size=rows),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )
    return X, rng.normal(size=rows) / 2


def score(X):
    own = X[BENGALI].fillna(0) * (1 + (X[SCRIPT] == "<b>是</b>")) + (X[SCRIPT] == UNBROKEN)
    return (own + X[CHINESE] * X[ARABIC] / 4 + X[ARABIC]).to_numpy()


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """From the command: three classes, with identifiers."""
    folder, (X, noise) = tmp_path_factory.mktemp("report"), table()
    X["grade"] = pd.qcut(score(X) + noise, 3, ["low", "<i>mid", "high"])
    X.assign(who=[f"<b>{at}" for at in range(len(X))]).to_csv(folder / "t.csv", index=False)
    line = f"report {folder}/t.csv -t grade --rows 3 --id who --show <b>7 -o {folder}/r.html"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return (folder / "r.html").as_uri()


@pytest.fixture(scope="module")
def amounts(tmp_path_factory):
    """From Python: two models of large amounts, with segments, lines and maps."""
    path, (X, noise) = tmp_path_factory.mktemp("report") / "r.html", table(200)
    y = pd.Series(1e7 * (score(X) + noise), name=CHINESE[:12])
    p, q = wf.Predictor(lambda t: 1e7 * score(t), X[:40]), wf.Predictor(wf.fit_linear(X, y), X[:40])
    wf.report(p, X, y, challenger=q, by=SCRIPT, n_rows=1).save(path)
    return path.as_uri()


def test_the_page_works_offline_in_a_browser_and_names_stay_text(visit, classes):
    tab = visit(classes)
    for question in ("Can I trust it?", "What does it rely on?"):
        panel = tab.locator(".first > div", has_text=question).bounding_box()
        assert panel["y"] + panel["height"] < DESKTOP["height"]
    assert tab.locator(".fold[open] h2").all_inner_texts() == [
        "Why did it say that about this row?"
    ]
    unfold(tab)
    assert tab.locator("img, b, i, script").count() == 1
    assert {BENGALI, CHINESE, SCRIPT, ARABIC} <= set(
        tab.locator("#importance th").all_inner_texts()
    )
    assert ARABIC in tab.locator("bdi").all_inner_texts()
    assert tab.locator("article:visible h3").inner_text().startswith("<b>7 (row 9)")
    assert [url for url in tab.requests if not url.startswith("data:")] == [classes]


@pytest.mark.parametrize("page", ["classes", "amounts"])
def test_in_a_browser_nothing_is_clipped_and_bars_keep_their_room(visit, page, request):
    tab = visit(request.getfixturevalue(page))
    unfold(tab)
    for size in (PHONE, {"width": 780, "height": 900}, DESKTOP):
        look(tab, size, "light")
        assert clipped(tab) == []
        widths = tab.locator(".track:visible").evaluate_all(
            "all => all.map(one => one.clientWidth)"
        )
        assert min(widths) >= 60
    described = tab.locator(".chart").evaluate_all("all => all.map(one => one.ariaLabel)")
    assert described and all(re.search(r"\. .*\d", words) for words in described)


def test_in_a_browser_axe_finds_nothing_in_either_theme(visit, amounts):
    tab, papers = visit(amounts), set()
    unfold(tab)
    for size, theme, rules in ((PHONE, "light", ()), (DESKTOP, "dark", ["color-contrast"])):
        look(tab, size, theme)
        assert violations(tab, *rules) == []
        papers.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(papers) == 2


def test_in_a_browser_a_row_chosen_by_keyboard_survives_reload_and_back(visit, classes):
    tab = visit(classes, PHONE)
    names = [text.partition(": ")[0] for text in tab.locator("option").all_inner_texts()]

    def shows(position):
        tab.locator("article:visible h3", has_text=names[position]).wait_for(timeout=10_000)
        assert tab.locator("article:visible").count() == 1
        assert tab.locator("select").evaluate("one => one.selectedIndex") == position

    tab_to(tab, "select")
    tab.keyboard.press("ArrowDown")
    shows(1)
    tab_to(tab, "#next")
    tab.keyboard.press("Enter")
    shows(2)
    tab_to(tab, 'a[href="#audit"]')
    tab.keyboard.press("Enter")
    assert tab.locator("#audit dl").is_visible()
    tab.keyboard.press("Enter")  # the focus went with the link
    assert tab.locator("#audit dl").is_hidden()
    tab.reload()
    shows(2)
    for position in (1, 0):
        tab.go_back()
        shows(position)
    tab.click("#previous")
    shows(len(names) - 1)


def test_without_scripts_in_a_browser_every_row_is_shown(visit, classes):
    tab = visit(classes, java_script_enabled=False)
    assert tab.locator("article:visible").count() == 4 and tab.locator("select").is_hidden()


def test_printing_in_a_browser_unfolds_all_and_keeps_every_column(visit, amounts, tmp_path):
    tab = visit(amounts, theme="dark")
    numbers = tab.locator(".wide td.n:last-child").evaluate_all(
        "all => all.map(n => n.textContent)"
    )
    tab.pdf(path=tmp_path / "r.pdf", format="A4")
    assert tab.locator("details[open]").count() == 0
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 688, "height": 900})  # A4, within its margins
    unfold(tab)
    assert clipped(tab) == []
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    words = subprocess.check_output(["pdftotext", tmp_path / "r.pdf", "-"], text=True).split()
    assert numbers and {number.split()[0] for number in numbers if number} <= set(words)


def test_printed_in_a_browser_the_footer_does_not_count_rows_that_are_left_off(visit, classes):
    tab = visit(classes)
    assert f"({tab.locator('article').count()} in all)" in tab.inner_text("footer")
    tab.emulate_media(media="print")
    assert tab.locator("article:visible").count() == 1
    assert "of each row that it explains, and no other" in tab.inner_text("footer")
