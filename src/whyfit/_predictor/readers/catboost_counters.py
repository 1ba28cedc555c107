"""CatBoost's counters: statistics of the target, looked up by the hash of one or more inputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats
from whyfit._trees.counters import EMPTY, NO_TABLE, CounterTrees, hash_table, offsets

# A key starts at 0, and each element's value v turns it into M * (key + M * v), modulo 2**64.
_M = 0x4906BA494954CB65
_UNDO_KEY = np.uint64(pow(_M, -2, 2**64))


class Element(NamedTuple):
    """Its value is the hash of the column's label, or else whether ``low < cell <= high``."""

    column: int
    low: float = np.nan
    high: float = np.inf
    if_missing: bool = False
    is_label: bool = True  # whether the column's cells are hashes


class Counts(NamedTuple):
    """What training saw of one column, or one combination."""

    name: str
    keys: Array  # uint64 [seen]
    counts: Floats  # [seen + 1, statistics]; the last, for any other key, is all 0
    denominator: float

    @staticmethod
    def of(name: str, table: dict[str, Any]) -> "Counts":
        cells, stride = table["hash_map"], table["hash_stride"]
        keys = np.array([int(key) for key in cells[::stride]], np.uint64)
        counts = np.array([cells[at::stride] for at in range(1, stride)], np.float64).T
        counts = np.vstack([counts[keys != EMPTY], np.zeros(stride - 1)])
        return Counts(name, keys[keys != EMPTY], counts, table["counter_denominator"])

    def statistic(self, counter: dict[str, Any]) -> Array:
        """The counter's value for each key, and then for any other."""
        counts, kind, border = self.counts, counter["ctr_type"], counter["target_border_idx"]
        if kind in ("Counter", "FeatureFreq"):
            part, whole = counts[:, 0], np.full(len(counts), self.denominator)
        elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
            part, whole = counts[:, 0], counts[:, 1]
        else:
            chosen = {"Buckets": slice(border, border + 1), "Borders": slice(border + 1, None)}
            part, whole = counts[:, chosen[kind]].sum(axis=1), counts.sum(axis=1)
        names = ("prior_numerator", "prior_denomerator", "shift", "scale")
        above, below, shift, scale = (np.float32(counter[name]) for name in names)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = (part.astype(np.float32) + above) / (whole.astype(np.float32) + below)
        return np.asarray((ratio + shift) * scale)

    def hashes(self) -> Array:
        """The labels behind the keys of a single column."""
        return (self.keys * _UNDO_KEY).astype(np.uint32).astype(np.int64)


class Test(NamedTuple):
    """One of the model's splits. With no `counts`, its outcome is its one element's value."""

    elements: tuple[Element, ...]
    counts: Counts | None = None
    passes: Bools | None = None  # for each of the keys, and then for any other


def counter_trees(
    trees: list[dict[str, Any]], tests: list[Test], inputs: Mapping[int, int]
) -> CounterTrees:
    """These symmetric trees of the JSON export, whose `tests` read each column at its input."""
    splits = [[split["split_index"] for split in tree["splits"]] for tree in trees]
    used, numbers = np.unique(np.concatenate(splits), return_inverse=True)
    tests = [tests[at] for at in used]
    seen = {test.counts.name: test.counts.keys for test in tests if test.counts}
    tables = {name: (at, *hash_table(keys)) for at, (name, keys) in enumerate(seen.items())}
    table, outcomes = [], []
    for test in tests:
        if test.counts is None or test.passes is None:
            table.append(NO_TABLE)
            outcomes.append(np.empty(0, np.uint8))
        else:
            at, _, entries = tables[test.counts.name]
            table.append(at)
            outcomes.append(np.packbits(test.passes[entries], bitorder="little"))
    elements = [element for test in tests for element in test.elements]
    powers = [len(test.elements) - at + 1 for test in tests for at in range(len(test.elements))]
    leaves = [
        np.reshape(tree["leaf_values"], (2 ** len(tree["splits"]), -1)).astype(np.float64)
        for tree in trees
    ]
    return CounterTrees(
        starts=offsets([len(own) for own in splits]),
        tests=numbers.astype(np.int64),
        first_leaf=offsets([len(own) for own in leaves]),
        leaves=np.vstack(leaves).T.copy(),
        first_element=offsets([len(test.elements) for test in tests]),
        source=np.array([inputs[element.column] for element in elements], np.int64),
        low=np.array([element.low for element in elements], np.float64),
        high=np.array([element.high for element in elements], np.float64),
        if_missing=np.array([element.if_missing for element in elements], bool),
        multiplier=np.array([pow(_M, power, 2**64) for power in powers], np.uint64),
        table=np.array(table, np.int64),
        first_byte=offsets([len(own) for own in outcomes]),
        first_slot=offsets([len(keys) for _, keys, _ in tables.values()]),
        keys=np.concatenate([keys for _, keys, _ in tables.values()]),
        outcomes=np.concatenate(outcomes),
    )


def tests_of(dump: dict[str, Any]) -> list[Test]:
    """By ``split_index``: the numbers' borders, the labels singled out, the counters' borders."""
    known = dump["features_info"]
    numbers = {entry["feature_index"]: entry for entry in known.get("float_features", ())}
    labels = {entry["feature_index"]: entry for entry in known.get("categorical_features", ())}

    def above(entry: dict[str, Any], border: float) -> Element:
        if_missing = entry["nan_value_treatment"] == "AsTrue"
        low = float(np.float32(border))
        return Element(entry["flat_feature_index"], low, np.inf, if_missing, is_label=False)

    def equal(entry: dict[str, Any], value: int) -> Element:
        return Element(entry["flat_feature_index"], (value & 0xFFFFFFFF) - 1, value & 0xFFFFFFFF)

    def element(part: dict[str, Any]) -> Element:
        if part["combination_element"] == "float_feature":
            return above(numbers[part["float_feature_index"]], part["border"])
        entry = labels[part["cat_feature_index"]]
        if part["combination_element"] == "cat_feature_exact_value":
            return equal(entry, part["value"])
        return Element(entry["flat_feature_index"])

    tests = [Test((above(own, at),)) for own in numbers.values() for at in own["borders"] or ()]
    tests += [Test((equal(own, at),)) for own in labels.values() for at in own.get("values", ())]
    tables = {name: Counts.of(name, own) for name, own in (dump.get("ctr_data") or {}).items()}
    for counter in known.get("ctrs", ()):
        elements, counts = tuple(map(element, counter["elements"])), tables[counter["identifier"]]
        values = counts.statistic(counter)
        tests += [Test(elements, counts, values > np.float32(at)) for at in counter["borders"]]
    return tests
