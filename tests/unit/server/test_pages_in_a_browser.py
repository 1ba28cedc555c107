"""The app in chromium, against a server on loopback."""

import threading

import pytest
from browser import (
    DESKTOP,
    LOOKS,
    PHONE,
    chromium,
    clipped,
    look,
    tab_to,
    unfold,
    violations,
    visit,
)
from served_loans import IDS, KEYS, MARKUP, RISKY, TOKEN, X, chances, edited, serve

pytest.importorskip("uvicorn")
from whyfit._server.listening import running
from whyfit._server.pages.what_if import WhatIf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
__all__ = ["chromium", "serve", "visit"]

ROW = f"/row?id={IDS[RISKY]}&token={TOKEN}"
INCOME, DEBTS, OPENED = (f"#{KEYS[name]}" for name in ("income", "debts", "opened"))


@pytest.fixture(scope="module")
def app(serve):
    with running(serve(), TOKEN) as address:
        yield address


def scores(tab):
    """Those on the page, once the latest answer is there."""
    tab.wait_for_selector("#verdict:not([aria-busy=true])")
    return [float(one.get_attribute("value")) for one in tab.locator("#verdict data").all()]


def with_edits(**cells):
    after = chances(edited(RISKY, **cells))[0]
    return pytest.approx([chances()[RISKY], after])


def settled(tab):
    tab.wait_for_selector("#found[aria-busy=false]")
    return tab


def test_a_whole_call_by_keyboard_in_a_browser(app, visit):
    tab = visit(f"{app}/?token={TOKEN}")
    tab.wait_for_selector("#q:focus")
    tab.keyboard.type(f" {IDS[RISKY].lower()}")
    tab.wait_for_selector("tr.exact")
    tab.keyboard.press("Enter")
    tab_to(settled(tab), INCOME)
    tab.keyboard.type("1234.5")
    assert scores(tab) == with_edits(income=1234.5)
    tab_to(tab, "[name=undo]")
    tab.keyboard.press("Enter")
    assert scores(tab) == pytest.approx([chances()[RISKY]])
    assert tab.locator(f"{INCOME}:focus").input_value() == f"{X['income'][RISKY]:g}"

    tab_to(tab, "[data-tick=none]")
    tab.keyboard.press("Enter")
    tab.get_by_label("income", exact=True).last.press("Space")
    settled(tab).keyboard.press("Shift+Tab")
    tab.keyboard.press("Shift+Tab")
    tab.keyboard.press("Enter")
    assert scores(tab) == with_edits(income=float(tab.input_value(INCOME)))
    assert scores(tab)[1] <= 0.5
    tab_to(tab, "#back button", most=1)
    tab.keyboard.press("Enter")
    assert len(scores(tab)) == 1

    assert all(one.startswith(app) and "1234" not in one[len(app) :] for one in tab.requests)
    tab.go_back()
    assert tab.input_value("#q").strip() == IDS[RISKY].lower()
    assert tab.locator("tbody tr").count() == 1


def test_a_bad_cell_is_announced_beside_its_field_in_a_browser(app, visit):
    tab = visit(app + ROW, PHONE)
    tab.fill(DEBTS, "9")
    tab.fill(INCOME, MARKUP)
    tab.press(OPENED, "Backspace")  # half a date is not a missing one
    assert scores(tab) == with_edits(debts=9)
    for cell, words in [(INCOME, "Enter a number"), (OPENED, "Enter a whole date")]:
        assert tab.get_attribute(cell, "aria-invalid") == "true"
        assert f"{cell[1:]}-said" in tab.get_attribute(cell, "aria-describedby")
        assert words in tab.inner_text(f"{cell}-said[aria-live]")
    tab.reload()
    assert (len(scores(tab)), tab.input_value(DEBTS)) == (1, str(X["debts"][RISKY]))


def test_a_late_answer_never_replaces_a_newer_one_in_a_browser(app, visit, monkeypatch):
    reached, released, left = (threading.Event() for _ in range(3))
    answer = WhatIf._answer

    def slow_for_seven(self, at):
        if is_slow := self.entries[1].text == "7":
            reached.set()
            released.wait(30)
        outcome = answer(self, at)
        if is_slow:
            left.set()
        return outcome

    monkeypatch.setattr(WhatIf, "_answer", slow_for_seven)
    tab = visit(app + ROW)
    tab.fill(DEBTS, "7")
    assert reached.wait(30)
    tab.fill(DEBTS, "8")
    assert scores(tab) == with_edits(debts=8)
    released.set()
    assert left.wait(30)
    tab.wait_for_timeout(500)  # in which it would arrive
    assert scores(settled(tab)) == with_edits(debts=8)


def test_slow_recourse_holds_up_nothing_in_a_browser(app, visit, monkeypatch):
    released, recourse = threading.Event(), WhatIf.recourse
    monkeypatch.setattr(WhatIf, "recourse", lambda self: released.wait(30) and recourse(self))
    tab = visit(app + ROW)
    tab.fill(DEBTS, "8")
    assert scores(tab) == with_edits(debts=8)
    assert tab.get_attribute("#found", "aria-busy") == "true"
    released.set()
    assert "on top of your edits" in settled(tab).inner_text("#found")


def test_a_lost_server_is_told_and_the_edit_kept_in_a_browser(app, visit):
    tab = settled(visit(app + ROW))
    tab.context.set_offline(True)
    tab.fill(DEBTS, "8")
    tab.get_by_role("alert").get_by_text("out of date").wait_for()
    tab.context.set_offline(False)
    tab.press(DEBTS, "Enter")
    assert scores(tab) == with_edits(debts=8)
    assert tab.inner_text("#trouble") == ""
    tab.trouble[:] = [one for one in tab.trouble if "DISCONNECTED" not in one]


def test_forms_work_without_script_in_a_browser(app, visit):
    tab = visit(app + ROW, java_script_enabled=False)
    tab.fill(DEBTS, "6")
    with tab.expect_navigation():
        tab.press(DEBTS, "Enter")
    assert scores(tab) == with_edits(debts=6)
    for words in ("Find the cheapest change", "Try this change"):
        with tab.expect_navigation():
            tab.get_by_text(words).press("Enter")
    assert scores(tab)[1] <= 0.5
    assert tab.url == f"{app}/row?id={IDS[RISKY]}"


def assert_reads_well(tab):
    unfold(tab)
    for size, theme in LOOKS:
        look(tab, size, theme)
        assert clipped(tab) == []
    assert violations(tab, "color-contrast") == []
    look(tab, PHONE, "light")
    assert violations(tab) == []


def test_every_page_reads_well_in_a_browser(app, visit):
    tab = visit(f"{app}/?token={TOKEN}&high=x")
    assert_reads_well(tab)
    tab.get_by_role("link", name=MARKUP).click()
    settled(tab).fill(DEBTS, "40")
    tab.fill(INCOME, "?")
    assert_reads_well(settled(tab))


def test_one_of_80_columns_is_found_and_edited_in_a_browser(serve, visit):
    with running(serve("wide"), TOKEN) as address:
        tab = visit(address + ROW, DESKTOP)
        tab.fill("#sift", "MEASURE_42")
        tab.locator(".entry:visible input").fill("9")
        assert len(scores(tab)) == 2
        assert "measure_42" in settled(tab).inner_text(".edits")
        look(tab, PHONE, "dark")
        assert clipped(tab) == []
