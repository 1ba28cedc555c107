"""Damage to any field of a saved file is refused when it is opened, or does no harm."""

import json
import zlib

import pytest
from matplotlib.figure import Figure
from saved_files import FILES, FIXTURES, answers, draw

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore")

GONE = object()


def places(node, trail=()):
    """The way to every value. Of a list's items, which are alike, the first and the last few."""
    yield trail
    if isinstance(node, dict):
        for key, part in node.items():
            yield from places(part, (*trail, key))
    elif isinstance(node, list):
        for at in range(len(node)) if len(node) <= 4 else (0, len(node) - 1):
            yield from places(node[at], (*trail, at))


def damages(value):
    yield from (GONE, None, "text", -1, 99, 0.5, True, [], {})
    if isinstance(value, list) and value:
        yield from (value[1:], value + value[-1:])
    if isinstance(value, dict) and value.get("type") == "array":
        array = value["value"]
        (rows, *rest), cells = array["shape"], array["cells"]
        shorter = {"shape": [max(rows - 1, 0), *rest], "cells": cells[len(cells) // max(rows, 1) :]}
        for change in (shorter, {"shape": [rows, *rest, 1]}, {"shape": [0], "cells": []}):
            yield {"type": "array", "value": array | change}


def damaged_copies(path, one_in):
    """A seeded share of all the ways to damage one value."""
    document = json.loads(path.read_text("ascii"))
    for trail in list(places(document["content"], ("content",))):
        owner = document
        for step in trail[:-1]:
            owner = owner[step]
        whole, value = owner.copy(), owner[trail[-1]]
        for number, damage in enumerate(damages(value)):
            if zlib.crc32(repr((trail, number)).encode()) % one_in:
                continue
            if damage is GONE:
                del owner[trail[-1]]
            else:
                owner[trail[-1]] = damage
            text = json.dumps(document)
            owner.clear()
            (owner.update if isinstance(owner, dict) else owner.extend)(whole)
            yield f"{trail} = {'(removed)' if damage is GONE else damage!r:.50}", text


def use(loaded, folder, plot):
    repr(loaded)
    loaded.save(folder / "again.json")
    is_model = hasattr(loaded, "fit")
    (loaded.summary if is_model else loaded.to_frame)()
    for name in ("data", "rows", "grid"):
        getattr(loaded, name, None)
    if is_model and plot:
        loaded._reference()
    if plot:
        draw(loaded, Figure().subplots())
    try:
        answers(loaded)
    except ValueError as error:  # a column that was renamed or retyped is a proper one
        assert "olumn" in str(error)


def faults(path, folder, one_in, plot=False):
    """With `one_in=1` and `plot=True` it tries everything, which takes some minutes."""
    for where, text in damaged_copies(path, one_in):
        (folder / "damaged.json").write_text(text)
        try:
            loaded = wf.load(folder / "damaged.json")
        except ValueError as error:
            assert "damaged.json" in str(error) and "\n" not in str(error)
            continue
        try:
            use(loaded, folder, plot)
        except Exception as error:
            yield f"{where}: {error!r:.100}"


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_damaged_file_is_refused_or_works(path, tmp_path):
    assert list(faults(path, tmp_path, one_in=100)) == []


def attribution():
    return json.loads((FIXTURES / "format-1" / "Attribution.json").read_text("ascii"))


@pytest.mark.parametrize(
    ("field", "damage", "cause"),
    [
        ("values", None, "Attribution.values cannot be None"),
        ("features", ["income"], r"values has shape \(3, 6\), where \(3, 1\)"),
        ("baseline", {"dtype": "float64", "shape": [3], "cells": [1, None, 2]}, "other cells"),
        ("baseline", {"dtype": "U2000000000", "shape": [1], "cells": ["a"]}, "dtype"),
        ("_columns", [[9]] * 6, "points outside"),
    ],
)
def test_the_error_names_the_file_and_the_field(field, damage, cause, tmp_path):
    document = attribution()
    is_array = isinstance(damage, dict)
    document["content"]["value"][field] = {"type": "array", "value": damage} if is_array else damage
    (tmp_path / "why.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=rf"why\.json is damaged \(.*{cause}"):
        wf.load(tmp_path / "why.json")


@pytest.mark.parametrize("depth", [3, 700, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"type":"tuple","value":[', "]}")])
def test_nesting_of_any_depth_is_refused(depth, opening, closing, tmp_path):
    text = json.dumps(attribution() | {"content": "HERE"})
    (tmp_path / "deep.json").write_text(text.replace('"HERE"', opening * depth + closing * depth))
    with pytest.raises(ValueError, match=r"deep\.json"):
        wf.load(tmp_path / "deep.json")
