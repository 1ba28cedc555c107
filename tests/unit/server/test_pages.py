"""The app's pages as a browser without script uses them, against the models' own `predict`."""

import datetime
import html
import json
import re
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from served_loans import (
    AWKWARD,
    IDS,
    KEYS,
    MARKUP,
    NUMBERS,
    RISKY,
    SAFE,
    TOKEN,
    WIDE,
    X,
    chances,
    edited,
    model_of,
    serve,
)

pytest.importorskip("starlette")
from starlette.testclient import TestClient

from whyfit._server.application import application
from whyfit._server.pages.fields import Field
from whyfit._table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
__all__ = ["serve"]


class Page(HTMLParser):
    """`form` is what a browser would send, and `names` are those of the listed rows."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.source = client, response, response.text
        self.tags, self.form, self._select = [], {}, None
        self.feed(self.source)
        links = re.findall(r'<th scope="row"><a href="([^"]*)">(.*?)</a>', self.source)
        self.links = {_plain(name): html.unescape(address) for address, name in links}
        self.names = list(self.links)
        self.scores = [float(own["value"]) for tag, own in self.tags if tag == "data"]
        self.text = _plain(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, own := dict(attrs)))
        if tag == "select":
            self._select = own["name"]
        elif tag == "option" and "selected" in own:
            self.form[self._select] = own["value"]
        elif own.get("type") == "checkbox":
            self.form |= {own["name"]: "on"} if "checked" in own else {}
        elif tag == "input" and own.get("name", "q") not in ("q", "open"):
            self.form[own["name"]] = own["value"]

    def element(self, key):
        return next((tag, own) for tag, own in self.tags if own.get("id") == key)

    def part(self, key):
        tag = "dl" if key == "verdict" else self.element(key)[0]
        return _plain(re.search(rf'id="{key}"[^>]*>(.*?)</{tag}>', self.source, re.S)[1])

    def send(self, fields=(), without=(), **cells):
        form = self.form | dict(fields) | {KEYS[name]: str(text) for name, text in cells.items()}
        form = {key: text for key, text in form.items() if key not in without}
        return Page(self.client, self.client.post(self.element("what-if")[1]["action"], data=form))

    def press(self, words):
        found = re.search(rf'name="(\w+)" value="([^"]*)"[^>]*>{words}</button>', self.source)
        return self.send({found[1]: html.unescape(found[2])})

    def recourse(self, **more):
        return self.send({"recourse": "1"}, **more)


def _plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


@cache
def client_of(service):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return TestClient(application(service, TOKEN), "http://127.0.0.1", headers=headers)


def get(service, address="/", **query):
    client = client_of(service)
    return Page(client, client.get(address, params=query or None))


def row(service, at):
    return get(service, "/row", id=IDS[at])


def every_name(service, **query):
    return [name for page in range(1, 13) for name in get(service, page=page, **query).names]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("007", ["007", "007-b", "1007"]),
        ("7", ["7", "1007", "007"]),
        ("ab12/X", ["ab12/X", "AB 12/x"]),
        (" AB 12/x ", ["AB 12/x", "ab12/X"]),
        ("ｌ １２０", ["L120"]),
        (".", [".."]),
        ("%", ["a?b=c&d#e%20"]),
    ],
)
def test_search_gives_exact_matches_then_beginnings_then_parts(serve, query, first):
    assert get(serve(), q=query).names[: len(first) + (len(first) < 3)] == first


def test_an_exact_match_stays_first_in_any_order(serve):
    for sort in ("high", "low", "decision"):
        assert get(serve(), q="7", sort=sort).names[0] == "7"


def test_every_identifier_has_an_address_and_stays_text(serve):
    links = get(serve()).links
    for at, name in enumerate(AWKWARD):
        page = get(serve(), links[name])
        assert page.scores == pytest.approx([chances()[at]])
        assert f"loan {name}" in page.text
        assert "img" not in dict(page.tags)
        assert ("a", {"href": "/report"}) in page.tags
    assert "img" not in dict(get(serve(), q=f'">{MARKUP}', low=f'">{MARKUP}').tags)


def test_a_search_opens_a_row_only_if_one_is_plainly_meant(serve):
    assert get(serve(), q=" l120", open=1).scores == pytest.approx([chances()[IDS.index("L120")]])
    assert get(serve(), q="AB12/X", open=1).names == ["AB 12/x", "ab12/X"]


def test_an_unknown_identifier_offers_those_that_hold_it(serve):
    page = get(serve(), "/row", id="L12")
    assert page.response.status_code == 404
    assert page.names == [f"L12{n}" for n in range(10)]


def test_without_identifiers_rows_go_by_their_numbers_in_the_file(serve):
    page = get(serve(id=()), q="2", open=1)
    assert "Row 2" in page.text
    assert page.scores == pytest.approx([chances()[0]])


def test_pages_of_a_sorted_list_hold_every_row_once(serve):
    assert every_name(serve(), sort="high") == [IDS[at] for at in np.argsort(-chances())]
    assert get(serve(), sort="low").names == [IDS[at] for at in np.argsort(chances())[:25]]
    assert get(serve(), page=99).names == IDS[-25:]
    assert get(serve(), page="-²").names == IDS[:25]


def test_filters_follow_the_threshold_and_say_what_they_hide(serve):
    service = serve(threshold="20%")
    page = get(service, decision="1", high="40")
    assert (
        page.names
        == [IDS[at] for at in np.flatnonzero((chances() > 0.2) & (chances() <= 0.4))][:25]
    )
    assert "above 20%" in page.text
    assert "The filters hide 1" in get(service, q=IDS[SAFE], decision="1").text
    assert get(service, low="most").part("low-error") == "Enter a percentage, 0 to 100."


def test_a_form_that_is_sent_back_as_it_came_edits_nothing(serve):
    for at in (1, int(X["income"].isna().argmax()), RISKY):
        assert row(serve(), at).send().scores == pytest.approx([chances()[at]])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(0, 299),
    st.fixed_dictionaries(
        {"debts": st.integers(6, 9)},
        optional={
            "income": st.none() | st.floats(-100, 9000),
            "home": st.sampled_from(["own", "rent", MARKUP]),
            "insured": st.booleans(),
            "opened": st.dates(datetime.date(2019, 1, 1), datetime.date(2024, 1, 1)),
            "action": st.sampled_from(["mill", "farm", None, "docks"]),
        },
    ),
)
def test_what_if_is_the_models_own_answer(serve, at, cells):
    page = row(serve(), at).send(**{name: "" if c is None else c for name, c in cells.items()})
    own = edited(at, **cells).astype({"income": float, "opened": X["opened"].dtype})
    assert page.scores == pytest.approx([chances()[at], chances(own)[0]])


def test_each_kind_of_column_has_its_control_and_no_rare_text_of_another(serve):
    page = row(serve(), 1)
    assert page.element(KEYS["years"])[1]["inputmode"] == "decimal"
    assert [page.element(KEYS[name])[0] for name in ("home", "insured")] == ["select"] * 2
    assert page.element(KEYS["opened"])[1]["type"] == "date"
    assert set(re.findall(r"sole trader \d+", page.recourse().source)) == {"sole trader 1"}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("income", "a lot", "Enter a number"),
        ("income", "inf", "Enter a number"),
        ("income", "1,5", "Enter a number"),
        ("income", "12%", "without %"),
        ("opened", "2021-02-30", "Enter a whole date"),
        ("opened", "0021-02-03", "Enter a whole date"),
        ("action", "mil\0l", "cannot take this value. Did you mean “mill”?"),
    ],
)
def test_a_bad_cell_gets_its_message_and_the_other_edits_count(serve, name, text, words):
    page = row(serve(), RISKY).send(**{name: text}, debts=9)
    assert words in page.part(f"{KEYS[name]}-said")
    assert page.element(KEYS[name])[1]["aria-invalid"] == "true"
    assert (page.form[KEYS[name]], page.form[KEYS["debts"]]) == (text, "9")
    own = chances(edited(RISKY, debts=9))[0]
    assert page.scores[1] == pytest.approx(own)


def test_a_cell_that_only_the_model_refuses_is_told_in_the_same_way(serve):
    page = row(serve("no gaps"), 0).send({"c0": "9", "c1": ""})
    assert "cannot do without" in page.part("c1-said")
    own = model_of("no gaps").predict_proba(edited(0, debts=9)[NUMBERS])
    assert page.scores[1] == pytest.approx(own[0, 1])


def test_odd_values_are_answered_with_a_caution(serve):
    page = row(serve("late"), RISKY).send(income="1,000,000")
    assert page.part(f"{KEYS['income']}-said").startswith("Unusual")
    assert "another decision" in page.part("verdict")


def test_undo_takes_back_one_edit_and_the_way_back_all(serve):
    original = row(serve(), RISKY)
    page = original.send(income=5000, debts=9)
    assert page.send({"undo": KEYS["debts"]}).form == original.form | {KEYS["income"]: "5000"}
    assert page.press("Back to the original").form == original.form


def test_the_reasons_are_those_of_explain_and_show_how_they_moved(serve):
    service = serve("loss", columns='[codes]\ndebts = "R7"', reasons=2)
    page = row(service, RISKY).send(income=90_000, debts=20)
    fields = service.explain([service.cells(RISKY) | {"income": 90_000, "debts": 20}]).fields[0]
    assert f"{fields['reason_1']} income" in page.part("reasons")
    assert f"{fields['reason_2']} R7" in page.part("reasons")
    assert re.search("new|was no", page.part("reasons"))


def test_recourse_changes_only_ticked_columns_and_turns_the_decision(serve):
    page = row(serve(), RISKY)
    others = [f"may-{key}" for name, key in KEYS.items() if name != "income"]
    tried = page.recourse(without=others).press("Try this change")
    assert [key for key in KEYS.values() if tried.form[key] != page.form[key]] == [KEYS["income"]]
    own = model_of("late").predict_proba(edited(RISKY, income=float(tried.form[KEYS["income"]])))
    assert tried.scores[1] == pytest.approx(own[0, 1])
    assert 0.49 < own[0, 1] <= 0.5
    assert "starts from the row in the file" in tried.recourse().text
    assert "Tick at least one" in tried.recourse(without=[f"may-{KEYS['income']}"]).text


def test_recourse_keeps_the_edits_that_it_comes_on_top_of(serve):
    page = row(serve(), RISKY).recourse(without=[f"may-{KEYS['debts']}"], debts=6)
    tried = page.press("Try this change")
    assert tried.form[KEYS["debts"]] == "6"
    assert tried.scores[1] <= 0.5


def test_a_fixed_column_starts_unticked_and_a_protected_one_cannot_be_ticked(serve):
    page = row(serve(columns='protected = ["income"]\n[constraints]\nfixed = ["debts"]'), RISKY)
    ticks = {name: f"may-{key}" for name, key in KEYS.items()}
    assert [name for name, key in ticks.items() if key not in page.form] == ["income", "debts"]
    forced = page.send({"recourse": "1", "may-c0": "on", "may-c1": "on"}, list(ticks.values())[2:])
    cells = next(own["value"] for _, own in forced.tags if own.get("name") == "set")
    assert list(json.loads(cells)) == [KEYS["debts"]]


def test_with_adverse_an_accepted_row_gets_no_reasons_and_no_way_to_be_declined(serve):
    service = serve(adverse=True)
    text = row(service, SAFE).recourse().text
    assert "needs no reasons" in text
    assert "no change is needed" in text
    assert "lowers" not in row(service, RISKY).part("reasons")


def test_a_waterfall_says_where_it_starts(serve):
    assert "On average" in row(serve(), RISKY).text
    text = row(serve(adverse=True), RISKY).text
    assert "Borderline rows" in text
    assert "On average" not in text


def test_many_classes_follow_the_class_that_is_decided(serve):
    model = model_of("grade")
    at = int(model.predict_proba(X)[:, 2].argmax())
    page = row(serve("grade"), at).send(debts=0, income=9000)
    own = model.predict_proba(edited(at, debts=0, income=9000))[0]
    assert own.argmax() == 0
    assert page.scores == pytest.approx([model.predict_proba(X)[at, 2], own[0]])
    tried = row(serve("grade"), at).recourse().press("Try this change")
    assert "another decision" in tried.part("verdict")


def test_an_amount_is_decided_by_its_threshold_or_else_brought_to_an_aim(serve):
    losses = model_of("loss").predict(X)
    page = row(serve("loss", threshold="50"), RISKY)
    assert page.scores == pytest.approx([losses[RISKY]])
    assert "above 50" in page.part("verdict")
    assert page.recourse().press("Try this change").scores[1] <= 50
    tried = row(serve("loss"), RISKY).send({"recourse": "1", "aim": "-20"}).press("Try this change")
    assert -120 < tried.scores[1] <= -20
    aimless = row(serve("loss"), RISKY).recourse().press("Try this change")
    assert "You are trying this change" in aimless.recourse().text


def test_of_several_amounts_a_what_if_stays_with_the_one_that_was_largest(serve):
    own = model_of("two amounts").predict(
        pd.concat([edited(RISKY), edited(RISKY, debts=-5)])[NUMBERS]
    )
    assert own.argmax(axis=1).tolist() == [0, 1]
    assert row(serve("two amounts"), RISKY).send({"c0": "-5"}).scores == pytest.approx(own[:, 0])


def test_a_count_follows_its_exposure_which_no_recourse_changes(serve):
    page, own = row(serve("claims"), RISKY), model_of("claims").predict(X)[RISKY]
    assert page.send(years=2 * X["years"][RISKY]).scores == pytest.approx([own, 2 * own])
    assert "per unit of years" in page.part("verdict")
    assert f"may-{KEYS['years']}" not in page.form
    assert page.send(years=0).element(KEYS["years"])[1]["aria-invalid"] == "true"


def test_many_columns_come_in_the_order_of_their_effects(serve):
    page, model = row(serve("wide"), 0).send({"c79": "3"}), model_of("wide")
    effects = np.abs(model.coef_[0] * (WIDE.iloc[0] - WIDE.mean()).to_numpy())
    assert list(page.form)[:80] == [f"c{at}" for at in np.argsort(-effects)]
    own = model.predict_proba(WIDE[:1].assign(measure_79=3.0))[0, 1]
    assert page.scores[1] == pytest.approx(own)


@pytest.mark.parametrize(
    ("cells", "control", "text"),
    [
        (pd.Series([0.1, 0.2], dtype="float32"), "number", "0.1"),
        (pd.Series([2**60 + 1, 5]), "number", str(2**60 + 1)),
        (pd.Series(pd.to_timedelta(["36h", "1D"])), "number", "1.5"),
        (
            pd.Series(pd.to_datetime(["2021-07-01 09:30"] * 2)).dt.tz_localize("Asia/Dhaka"),
            "datetime-local",
            "2021-07-01T09:30:00",
        ),
    ],
)
def test_a_cell_comes_back_from_its_text(cells, control, text):
    table = read_table(cells.to_frame("a"))
    column = table.schema.columns[0]
    field = Field("c0", column, "a", "", control, {}, None)
    assert field.text(column.value(table.values[0, 0])) == text
    assert pd.Series([field.read(text)]).astype(cells.dtype)[0] == cells[0]
