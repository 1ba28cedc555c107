"""How XGBoost, LightGBM and CatBoost know their columns, from what their models store."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyfit._checks import listing
from whyfit._predictor.readers import catboost_trees, lightgbm_trees, ubjson, xgboost_trees
from whyfit._predictor.readers.catboost_counters import Counts
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import booster_library
from whyfit._table import Column
from whyfit._table.files.cells import MARKS, TYPED_GAPS
from whyfit._table.frames import category_dtype, levels_of

# The attribute by which a booster remembers that its file is older than XGBoost's stored labels.
WITHOUT_LABELS = "whyfit_without_labels"

_NUMBER = Column("", "number")
_OBJECT = np.dtype(object)
_TRUTHS = {"true": 1, "false": 0}
_FILLERS = ("", *sorted(MARKS), "None", "none", "missing", "Missing", "MISSING", "-999")
_FILLERS += ("unknown", "Unknown", "UNKNOWN", "__missing__", "__NA__", "?")

Names = Sequence[str | None]  # the raw column of each input, where it is one


@dataclass(frozen=True)
class ClosedColumn(Column):
    """A column whose model has no answer for other levels than its own."""


@dataclass(frozen=True)
class HashedColumn(Column):
    """A column of CatBoost's, which takes no gaps. Its `levels` are those of the file."""

    filler: str | None = None  # what the training rows seem to have had for a gap


class Evidence(NamedTuple):
    """What settles the points that a model leaves open. It is fetched only if there are any."""

    texts: Callable[[Sequence[str]], dict[str, set[str]]]  # the distinct cells, as written
    training_levels: Callable[[str], tuple[Any, ...]]  # in their order; none if unknown
    categorical: Collection[str | None]  # the columns that the user says hold labels


def columns_of(model: Any, names: Names, evidence: Evidence) -> list[Column]:
    library = booster_library(model)
    reader = _xgboost if library == "xgboost" else _lightgbm if library == "lightgbm" else _catboost
    return reader(model, names, evidence)


def _xgboost(model: Any, names: Names, evidence: Evidence) -> list[Column]:
    booster = xgboost_trees.booster_of(model)
    kinds = booster.feature_types or ["float"] * len(names)
    columns = [Column("", "boolean", (False, True)) if kind == "i" else _NUMBER for kind in kinds]
    if "c" not in kinds:
        return columns
    stored = xgboost_trees.fitted_part(xgboost_trees.learner_of(booster)).get("cats")
    entries = (stored or {}).get("enc") or [{"values": []}] * len(kinds)
    # A release that stores labels has none only if it was given the codes themselves.
    may_be_labels = booster.feature_names and (stored is None or booster.attr(WITHOUT_LABELS))
    for at, name in enumerate(names):
        if kinds[at] != "c" or name is None:
            continue
        levels = _stored_labels(entries[at])
        if levels is None or (
            not len(levels) and may_be_labels and name not in evidence.categorical
        ):
            levels = evidence.training_levels(name)
            if not levels:
                raise ValueError(
                    f"The model does not store the levels of {name!r} or their order, which "
                    "XGBoost needs. Give the training table with --background, as Parquet with its "
                    "category dtypes, or fit the model with a current XGBoost. If the cells are "
                    f"already the levels' codes, say so with --categorical {name!r}."
                )
        if len(levels):
            dtype = category_dtype(levels)
            columns[at] = ClosedColumn("", "category", levels_of(levels), dtype=dtype)
    return columns


def _stored_labels(entry: dict[str, Any]) -> Any:
    """Integers keep their width, on which XGBoost insists. None if the labels are mangled."""
    if "offsets" not in entry:
        return ubjson.array(entry["values"])
    pieces = xgboost_trees.label_bytes(entry)
    if "utf8_bytes" not in entry and not b"".join(pieces).isascii():
        return None  # those releases cut letters in two
    return [piece.decode() for piece in pieces]


def _lightgbm(model: Any, names: Names, evidence: Evidence) -> list[Column]:
    """LightGBM lists the levels of the columns that had a category dtype, but not which they were.

    They are usually its categorical features. But it takes an ordered category for a number, and
    it can be told that a column of integers is categorical.
    """
    booster = lightgbm_trees.booster_of(model)
    lists = booster.pandas_categorical or []
    columns = [_NUMBER] * len(names)
    if not lists:
        return columns
    fields = lightgbm_trees.first_round(booster)
    ranges, stated = fields["feature_infos"].split(), fields.get("[categorical_feature]", "")
    declared = {at for at, seen in enumerate(ranges) if seen != "none" and seen[0] != "["}
    declared |= set(map(int, stated.split(","))) if re.fullmatch(r"[\d,]+", stated) else set()
    seen = [
        [float(cell) for cell in re.findall(r"[^][:]+", text.replace("none", ""))]
        for text in ranges
    ]

    def cost(at: int, levels: list[Any] | None) -> float:
        """Of a column's being of these levels, or else a number."""
        name = names[at]
        if levels is None:
            mistaken = _mistaken_as_number(texts.get(name, ()), seen[at])
            return 100 * (name in evidence.categorical) + 2 * (at in declared) + mistaken
        if any(cell % 1 or not -(at in declared) <= cell < len(levels) for cell in seen[at]):
            return math.inf
        return bool(texts.get(name)) and not any(_is_level(text, levels) for text in texts[name])

    texts: dict[Any, set[str]] = {}
    possible = [at for at in range(len(names)) if any(cost(at, one) < math.inf for one in lists)]
    if len(possible) > len(lists):
        texts = evidence.texts([name for at in possible if (name := names[at])])
    first, last = _cheapest(possible, lists, cost)
    if ambiguous := [names[at] for at in possible if first.get(at) != last.get(at) and seen[at]]:
        raise ValueError(
            f"LightGBM does not record which of {listing(ambiguous)} had a category dtype, and the "
            "cells do not show it. Name the model's category columns with --categorical."
        )
    for at, levels in first.items():
        columns[at] = Column("", "category", tuple(levels))
    return columns


def _as_number(text: str) -> float | None:
    try:
        return float(_TRUTHS.get(text.strip().lower(), text))
    except ValueError:
        return None


def _is_level(text: str, levels: list[Any]) -> bool:
    return text in map(str, levels) or _as_number(text) in levels


def _mistaken_as_number(texts: Collection[str], seen: list[float]) -> float:
    """Text is no number, and a number outside the training range is an unlikely one."""
    numbers = [number for text in texts if (number := _as_number(text)) is not None]
    if not numbers and any(text.lower() not in TYPED_GAPS for text in texts):
        return 10
    return bool(seen) and any(number < min(seen) or number > max(seen) for number in numbers)


def _cheapest(
    columns: list[int], lists: list[list[Any]], cost: Callable[[int, list[Any] | None], float]
) -> tuple[dict[int, list[Any]], dict[int, list[Any]]]:
    """The earliest and the latest of the cheapest ways to deal the lists, in order, to columns."""
    Way = tuple[float, tuple[int, ...]]
    found = []
    for sign in (1, -1):
        best: list[Way] = [(math.inf if dealt else 0.0, ()) for dealt in range(len(lists) + 1)]
        for at in columns:
            as_number, before = cost(at, None), best
            best = [(total + as_number, taken) for total, taken in before]
            for count, (total, taken) in enumerate(before[:-1]):
                if total < math.inf and len(lists) - count <= len(columns) - columns.index(at):
                    way = (total + cost(at, lists[count]), (*taken, sign * at))
                    best[count + 1] = min(best[count + 1], way)
        total, taken = best[-1]
        if total == math.inf:
            raise ValueError("The model's lists of levels do not fit its columns; save it again.")
        found.append({abs(at): levels for at, levels in zip(taken, lists, strict=True)})
    return found[0], found[1]


def _catboost(model: Any, names: Names, evidence: Evidence) -> list[Column]:
    """CatBoost knows a label by the hash of its text, so a cell goes to it as it is written.

    But a file has ``True`` or ``7.0`` where CatBoost was given ``1`` or ``7``, and may have spaces
    after its commas. The hashes that the model holds show which spelling it has met.
    """
    labelled = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    columns = [_NUMBER] * len(names)
    if not labelled:
        return columns
    texts = evidence.texts([name for at in labelled if (name := names[at])])
    hashes, counted = _known_hashes(model)
    for at in labelled:
        # It takes no gaps, and its own reader makes an empty cell the empty label.
        written = [*sorted(texts.get(names[at] or "", ())), ""]
        levels = dict.fromkeys(_as_met(text, hashes.get(at, set())) for text in written)
        # A counter holds every label of the training rows, so it shows how they spelled a gap.
        met = [text for text in _FILLERS if catboost_trees.label_code(text) in hashes.get(at, ())]
        filler = met[0] if met and at in counted else None
        if filler is not None:
            for text in {"", *MARKS}.difference(met):
                levels.pop(text, None)
            levels[filler] = None
        columns[at] = HashedColumn("", "category", tuple(levels), dtype=_OBJECT, filler=filler)
    return columns


def _as_met(text: str, hashes: set[float]) -> str | bool:
    stripped = text.strip()
    spellings = [text, stripped, f" {stripped}"] if stripped else []
    if stripped.lower() in _TRUTHS:
        spellings.append(stripped.capitalize())
    if re.fullmatch(r"-?\d+\.0", stripped):
        spellings.append(stripped.removesuffix(".0"))
    code = catboost_trees.label_code
    if met := [one for one in spellings if code(one) in hashes]:
        return met[0]
    # A split on a column of two values names only one of them.
    if stripped.lower() in _TRUTHS and not hashes.isdisjoint(map(code, "01")):
        return stripped.lower() == "true"
    return text


def _known_hashes(model: Any) -> tuple[dict[int, set[float]], set[int]]:
    """For each column, the labels that a split or a counter names; and the counted columns."""
    try:
        dump = catboost_trees.export(model)
    except Unreadable:
        return {}, set()
    features = {
        e["feature_index"]: e for e in dump["features_info"].get("categorical_features", ())
    }
    hashes = {
        at: {value & 0xFFFFFFFF for value in e.get("values", ())} for at, e in features.items()
    }
    complete = set()
    for counter in dump["features_info"].get("ctrs", ()):
        if len(counter["elements"]) == 1:
            table = dump["ctr_data"][counter["identifier"]]
            counted = Counts.of(counter["identifier"], table).hashes()
            at = counter["elements"][0]["cat_feature_index"]
            hashes[at].update(counted.tolist())
            complete.add(features[at]["flat_feature_index"])
    return {entry["flat_feature_index"]: hashes[at] for at, entry in features.items()}, complete
