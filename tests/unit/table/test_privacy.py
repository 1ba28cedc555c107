"""Which levels may be named unasked."""

import numpy as np
import pandas as pd
import pytest

import whyfit as wf
from whyfit._checks import Notes
from whyfit._table import conform, read_table
from whyfit._table.privacy import common_levels


def named(cells, name="x", **others):
    table = read_table(pd.DataFrame({name: cells, **others}))
    column = table.schema.columns[0]
    common = common_levels(column, table.values[:, 0])
    return {level for level, is_common in zip(column.levels, common, strict=True) if is_common}


def words(count, copies=1, form="word{}"):
    return [form.format(at) for at in range(count) for _ in range(copies)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("town", ["Leeds", "York"] * 2),
        ("grade", list("AAAAAABBBBBBCCCD")),
        ("state", words(50, 10)),
        ("zip", words(200, 25)),
        ("product_name", words(10, 30)),
        ("sku", words(10, 30, "880012{}")),
        ("phone", ["no"] * 90 + ["yes"] * 10),
        ("income", ["1000-4999", "5000-9999", "10000-50000"] * 10),
    ],
)
def test_ordinary_levels_are_named_even_in_a_tiny_table(name, cells):
    assert named(cells, name, noise=np.arange(len(cells)) ** 0.5) == set(cells)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["Ann", "Bob", "Cat"]),
        ("x", words(5, 200, "user{}@example.com")),
        ("x", words(10, 12, "+44 7700 90012{}")),
        ("x", words(100, 12)),
        ("x", words(100) + ["Ann"] * 12),
        ("CustomerName", words(10, 12)),
    ],
)
def test_texts_that_point_at_a_person_are_not_named_though_they_repeat(name, cells):
    assert named(cells, name) == set()


def test_a_rare_level_among_common_ones_is_not_named():
    assert named(["clerk", "nurse"] * 100 + ["astronaut"] * 4) == {"clerk", "nurse"}
    assert named(["none"] * 15 + words(5)) == {"none"}


@pytest.mark.parametrize("copies", [12, 150])
def test_people_are_counted_and_not_their_rows(copies):
    who = np.repeat(np.arange(30), copies)
    assert named(words(30, copies), customer_id=who) == set()
    if copies == 12:
        jobs = np.where(who == 0, "astronaut", np.where(who % 2, "clerk", "nurse"))
        assert named(jobs, customer_id=who) == {"clerk", "nurse"}


def test_a_hint_and_a_note_name_no_rare_level():
    schema = read_table(pd.DataFrame({"x": ["nurse"] * 20 + ["Ann Lee"]})).schema
    assert "Ann" not in schema.columns[0].level_hint("Anne Lee").replace("Anne", "")
    notes = Notes()
    with pytest.warns(wf.ReliabilityWarning, match="'nurse ' and 1 more"):
        conform({"x": ["Bob Roe", "nurse "]}, schema, notes, "background")
    assert "Bob" not in " ".join(notes)


def test_a_surrogate_does_not_name_a_rare_level_as_the_other_side_of_a_split(tmp_path):
    X = pd.DataFrame({"job": ["clerk", "nurse"] * 50 + ["astronaut"] * 4})
    rule = wf.surrogate(wf.Predictor(lambda rows: 5.0 * (rows["job"] == "astronaut"), X))
    assert set(rule.terms) == {"job in {clerk, nurse}", "job not in {clerk, nurse}"}
    rule.save(tmp_path / "rule.json")
    loaded = wf.load(tmp_path / "rule.json")
    assert loaded.terms == rule.terms
    np.testing.assert_array_equal(loaded.predict(X), 5.0 * (X["job"] == "astronaut"))
