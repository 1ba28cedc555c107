import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pytest

from whyfit._arrays import Floats
from whyfit._records import saving
from whyfit._records.record import BY_CLASS, BY_NAME, Key, record, require


@dataclass
class Histogram:
    heights: np.ndarray
    edges: np.ndarray
    marks: dict = field(default_factory=dict)
    scratch: str = ""


@pytest.fixture(autouse=True)
def stated():
    record(
        Histogram,
        "Bins",
        check=lambda bins: require((bins.heights >= 0).all(), "a count is negative"),
        counts=Key(Floats, "k>0", field="heights"),
        edges=Key(Floats, "k+1"),
        marks=Key(Mapping[str, Floats], "_ k 2"),
    )
    yield
    del BY_NAME["Bins"], BY_CLASS[Histogram]


def test_a_file_has_the_records_names_and_nothing_else_of_the_class(tmp_path):
    path = tmp_path / "bins.json"
    saving.save(Histogram(np.array([3.0, 4.0]), np.arange(3.0), scratch="unshown"), path)
    content = json.loads(path.read_text())["content"]
    assert (content["type"], list(content["value"])) == ("Bins", ["counts", "edges", "marks"])
    loaded = saving.read(path)
    assert (type(loaded), loaded.heights.tolist(), loaded.scratch) == (Histogram, [3, 4], "")


def test_an_entry_that_an_older_file_lacks_takes_its_default():
    assert BY_NAME["Bins"].build({"counts": np.ones(2), "edges": np.ones(3)}).marks == {}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"counts": (1.0, 2.0)}, "Bins.counts cannot be"),
        ({"counts": np.ones(0), "edges": np.ones(1)}, "counts is empty"),
        ({"counts": np.ones((2, 1))}, "counts has 2 axes, not 1"),
        ({"edges": np.ones(2)}, r"edges has shape \(2,\), where \(3,\)"),
        ({"marks": {"a": np.ones((2, 2)), "b": np.ones((2, 3))}}, r"\(2, 3\), where \(2, 2\)"),
        ({"scratch": "text"}, "Bins has no entry 'scratch'"),
        ({"counts": -np.ones(2)}, "a count is negative"),
    ],
)
def test_entries_are_held_to_the_statement(damage, cause):
    with pytest.raises(ValueError, match=cause):
        BY_NAME["Bins"].build({"counts": np.ones(2), "edges": np.ones(3)} | damage)
