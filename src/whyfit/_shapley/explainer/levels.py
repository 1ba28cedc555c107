"""The inputs of levels that the reference rows lack, so that no step has to run for them.

A model that only compares a text with those it holds has finitely many cases: each text that it
holds, and any other. Each case is tabulated, and then checked against the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes
from whyfit._predictor import parts
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import probing
from whyfit._predictor.structure import Inputs, Structure
from whyfit._predictor.vocabularies import vocabularies
from whyfit._shapley.explainer.coverage import UNSEEN
from whyfit._shapley.explainer.trials import complaints, passing
from whyfit._table import Column, Schema

_FEWEST_ROWS = 128
_MOST_LEVELS, _MOST_NUMBERS = 4096, 2**22  # in the table of one column

_Of = Callable[[Floats], Floats]
_Added = dict[int, tuple[int, Ints, Floats]]  # by column: the first new code, members and inputs


@dataclass(frozen=True)
class LevelTables:
    schema: Schema
    held: frozenset[str] = frozenset()  # every text that the model could tell from `UNSEEN`
    members: dict[int, Ints] = field(default_factory=dict)  # each column's inputs
    inputs: dict[int, dict[str, Floats]] = field(default_factory=dict)

    @property
    def open_columns(self) -> list[int]:
        """Those that take any text."""
        return [at for at, own in self.inputs.items() if UNSEEN in own]

    def added(self, wider: Schema) -> _Added | None:
        """What `wider` adds to the schema; None unless all of it is levels that are tabulated."""
        found: _Added = {}
        for at, (new, old) in enumerate(zip(wider.columns, self.schema.columns, strict=True)):
            if new is not old:
                levels = new.levels[len(old.levels) :]
                if at not in self.inputs or set(map(type, levels)) != {str}:
                    return None
                keys = [level if level in self.held else UNSEEN for level in levels]
                if not all(key in self.inputs[at] for key in keys):
                    return None
                inputs = np.array([self.inputs[at][key] for key in keys])
                found[at] = len(old.levels), self.members[at], inputs
        return found


def without_added(added: _Added, values: Floats) -> Floats:
    """The rows, with the first level in place of each new one."""
    plain = values.copy()
    for at, (first, _, _) in added.items():
        plain[values[:, at] >= first, at] = 0
    return plain


def with_added(added: _Added, of: _Of, values: Floats) -> Floats:
    """Inputs under the wider schema, where `of` gives those under the reference rows' own."""
    found = of(without_added(added, values))
    for at, (first, members, inputs) in added.items():
        rows = np.flatnonzero(values[:, at] >= first)
        found[rows[:, None], members] = inputs[values[rows, at].astype(np.intp) - first]
    return found


def tabulate_levels(
    model: BoundModel, quick: Structure, inputs_under: Callable[[Schema], Inputs]
) -> LevelTables:
    """`inputs_under` runs the model's own steps for a wider schema."""
    schema, owner = model.schema, quick.inputs.owner
    # A reference column that withholds levels gives no warning, so whyfit's models have to.
    is_own = parts.warns_of_levels(model.adapter.model)
    columns = [
        at
        for at, column in enumerate(schema.columns)
        if set(map(type, column.levels)) == {str} and not (is_own and column.withheld)
    ]
    if not columns or (lists := vocabularies(model.adapter.model)) is None:
        return LevelTables(schema)
    held = frozenset().union(*lists)
    if UNSEEN in held or any(UNSEEN in schema.columns[at].levels for at in columns):
        return LevelTables(schema)
    members: dict[int, Ints] = {at: np.flatnonzero(owner == at) for at in columns}
    known = {at: _known_levels(schema.columns[at], lists, len(members[at])) for at in columns}
    tables, model = LevelTables(schema, held, members), replace(model, notes=Notes())
    mixed = probing.varied(model.data, seed=5)[:_FEWEST_ROWS]
    usual = complaints(lambda: model.predict_all(mixed)) or set()

    def passes(more: list[str], group: list[int]) -> bool:
        levels, found = {at: known[at] + more for at in group}, {}
        said = complaints(lambda: found.update(_checked(model, quick, inputs_under, mixed, levels)))
        if said is None or not all(text in usual or parts.is_on_levels(text) for text in said):
            return False
        tables.inputs.update(found)
        return True

    passing(columns, partial(passes, [UNSEEN]))
    passing([at for at in columns if known[at] and at not in tables.inputs], partial(passes, []))
    return tables


def _known_levels(column: Column, lists: list[frozenset[str]], width: int) -> list[str]:
    """Texts of the model's that are likely to be this column's. Any other runs the steps."""
    own = set(column.levels)
    likely = [texts for texts in lists if 2 * len(texts & own) > min(len(own), len(texts))]
    room = min(_MOST_LEVELS, _MOST_NUMBERS // max(1, width))
    return sorted(frozenset().union(*likely) - own)[:room]


def _checked(
    model: BoundModel,
    quick: Structure,
    inputs_under: Callable[[Schema], Inputs],
    mixed: Floats,
    levels: dict[int, list[str]],
) -> dict[int, dict[str, Floats]]:
    """The inputs of these levels. Raises unless they give the model's answers in mixed rows."""
    count = max(len(mixed), *(2 * len(own) for own in levels.values()))
    rows, columns = np.resize(mixed, (count, mixed.shape[1])), list(model.schema.columns)
    generator = np.random.default_rng(0)
    for at, own in levels.items():
        first = len(columns[at].levels)
        columns[at] = replace(columns[at], levels=(*columns[at].levels, *own))
        places = generator.permutation(count)[: count // 2]
        rows[places, at] = first + np.arange(count // 2) % len(own)
    wider = replace(model.schema, columns=tuple(columns))
    real, owner = inputs_under(wider), quick.inputs.owner
    if not np.array_equal(real.owner, owner):
        raise ValueError("The model has other inputs for these levels.")
    added: _Added = {}
    for at, own in levels.items():
        members: Ints = np.flatnonzero(owner == at)
        added[at] = len(columns[at].levels) - len(own), members, np.empty((len(own), len(members)))
    for batch in real.batches(count):
        inputs = real.of(rows[batch])
        for at, (first, members, table) in added.items():
            new = np.flatnonzero((codes := rows[batch, at] - first) >= 0)
            table[codes[new].astype(np.intp)] = inputs[new[:, None], members]
    looked_up = replace(quick.inputs, of=partial(with_added, added, quick.inputs.of))
    replace(model, schema=wider).verify(replace(quick, inputs=looked_up), rows)
    return {at: dict(zip(own, added[at][2], strict=True)) for at, own in levels.items()}
