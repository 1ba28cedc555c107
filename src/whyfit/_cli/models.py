"""The model that --model names: how it reads a file, and what its rows are compared with."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from whyfit._checks import Notes, counted, listing, suggestion
from whyfit._cli.flags import Flags
from whyfit._linear.table.model import TableModel
from whyfit._loading import load
from whyfit._predictor.columns import columns_taken, needed_names
from whyfit._predictor.model_files import loading
from whyfit._predictor.model_files.booster_columns import ClosedColumn, Evidence, HashedColumn
from whyfit._predictor.model_files.column_types import known_columns
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import unwrap
from whyfit._results.attribution import Attribution
from whyfit._shapley.shapley import shapley
from whyfit._shapley.tree_shap import training_counts
from whyfit._table import Column, read_table
from whyfit._table.files.reader import Reading, TableFile, find_column, same_column, sample_parts

_REFERENCE_ROWS = 10_000
_FEWEST_AS_OWN_REFERENCE = 20
_BACKGROUND_CURE = "Name rows to compare with, such as the training table, with --background."


class Sample(NamedTuple):
    frame: Any
    lengths: list[int]  # of the whole table's parts


class Given:
    """The model, and the files whose cells it types: DATA, and any --background."""

    def __init__(self, flags: Flags, notes: Notes) -> None:
        self.flags, self.notes, self.model = flags, notes, _open_model(flags)
        others = flags.id or []
        names = needed_names(self.model) or _by_position(self.model, flags, others)
        options = flags.file_options(only=names, verbatim=others)
        self.file = TableFile(flags.data, options, notes)
        self.background = flags.background and TableFile(flags.background, options, notes)
        stated = {same_column(name, names) for name in options.categorical}
        evidence = Evidence(self._texts, self._stored_levels, stated)
        self.known = known_columns(self.model, names, evidence)
        if guessed := [name for name in names if name not in self.known and name not in stated]:
            notes.add(
                f"The model does not record what it takes in {listing(guessed, 6)}, so the file's "
                "cells decide. Name any that hold labels, such as 01, with --categorical."
            )

    def _texts(self, names: Sequence[str]) -> dict[str, set[str]]:
        found = [file.texts(names) for file in (self.file, self.background) if file]
        return {name: found[0][name] | found[-1][name] for name in names}

    def _stored_levels(self, name: str) -> tuple[Any, ...]:
        """A column's categories, in their order, if the background is Parquet and stores them."""
        if not self.background:
            return ()
        found = find_column(name, self.background.names, "--background")
        dtype = getattr(dict(next(self.background.parts())[1])[found], "dtype", None)
        return tuple(getattr(dtype, "categories", ()))

    def reading(self, file: TableFile, *also: str) -> Reading:
        """The columns that the model takes, as it knows them, and those in `also`."""
        return Reading(file, self.notes, only=[*file.options.only, *also], known=self.known)

    def checked(self, reading: Reading) -> Iterator[Any]:
        """The file's parts. Cells that the model cannot take or has not met are named."""
        path, noted = reading.file.path, set()
        for part in reading:
            for name, known in self.known.items():
                _refuse_untaken(part[name], known, path)
                if name not in noted and len(new := _unseen(part[name], known)):
                    noted.add(name)
                    self.notes.add(
                        f"{path.name}: column {name!r} has levels that the model was not "
                        f"fitted on, first {str(new.iloc[0])!r} in row {new.index[0]}."
                    )
            yield part

    def sample(self, reading: Reading) -> Sample:
        return Sample(*sample_parts(self.checked(reading), _REFERENCE_ROWS, self.flags.seed))

    def reference(self, data: Sample) -> "Reference":
        background = self.sample(self.reading(self.background)) if self.background else None
        return reference(self.model, data, self.flags, background)


def _open_model(flags: Flags) -> Any:
    if flags.model is None:
        raise ValueError("Name a model with --model. `whyfit fit` makes one from a table.")
    kind = loading.kind_of(flags.model)
    if kind != "whyfit":
        return loading.open_model(flags.model, kind, flags.trust_pickle)
    model = load(flags.model)
    if not isinstance(model, TableModel):
        raise ValueError(f"{flags.model} holds a saved {type(model).__name__}, not a model.")
    return model


def _by_position(model: Any, flags: Flags, others: Sequence[str]) -> list[str]:
    """The file's names for the columns of a model that was fitted without any."""
    width, names = columns_taken(model), TableFile(flags.data, flags.file_options(), Notes()).names
    aside: set[str | None] = {find_column(name, names, "--drop") for name in flags.drop or ()}
    aside |= {same_column(name, names) for name in (*others, flags.target) if name}
    names = [name for name in names if name not in aside]
    if width not in (None, len(names)):
        raise ValueError(
            f"{flags.data.name} has {counted(len(names), 'column')}: {listing(names)}. The model "
            f"takes {width}, by position. Give just those, in order, or --drop the others."
        )
    return names


def _unseen(cells: Any, known: Column) -> Any:
    listed = known.kind == "category" and known.levels and not known.withheld
    return cells[cells.notna() & ~cells.isin(known.levels)] if listed else cells[:0]


def _refuse_untaken(cells: Any, known: Column, path: Path) -> None:
    if cells.dtype.kind == "f" and len(bad := cells[np.isinf(cells)]):
        fault = "is infinite; correct or empty the cell."
    elif isinstance(known, HashedColumn) and len(bad := cells[cells.isna()]):
        fault = "is missing, and CatBoost takes no gaps there. Fill it as the training rows were"
        fault += "." if known.filler is None else f": they have the label {known.filler!r}."
    elif isinstance(known, ClosedColumn) and len(bad := _unseen(cells, known)):
        level = str(bad.iloc[0])
        fault = (
            f"is {level!r}, and the model takes only the levels that it was fitted on."
            f"{known.level_hint(level)} Correct the cell, or remove the row."
        )
    else:
        return
    raise ValueError(f"{path.name}: row {bad.index[0]}, column {known.name!r} {fault}")


class Reference(NamedTuple):
    """What rows are compared with. Only "this file" makes one row's values depend on others."""

    predictor: Predictor
    source: Literal["background", "training summaries", "training counts", "this file"]
    sentence: str

    @property
    def made_up(self) -> bool:
        return self.source == "training summaries"

    @property
    def removal(self) -> str:
        return "tree_path" if self.source == "training counts" else "interventional"

    def shapley(
        self, X: Any, *, groups: Any = None, random_state: int = 0, label: Any = None
    ) -> Attribution:
        p = self.predictor.replace(label=label)
        if self.source == "training counts":
            return training_counts.shapley(p, X, groups, random_state)
        return shapley(p, X, groups=groups, random_state=random_state)


def reference(model: Any, data: Sample, flags: Flags, background: Sample | None) -> Reference:
    """The first that exists: the background, the model's own record of its training, the file."""
    if background is not None and flags.background is not None:
        p = predictor(model, background.frame, flags)
        return Reference(p, "background", _compared_with(background, flags.background.name))
    chain = unwrap(model)
    own = isinstance(chain.final, TableModel) and not chain.steps
    if own and (rows := chain.final._reference()) is not None:
        if not rows.schema.named:
            rows = rows.to_frame().set_axis(read_table(data.frame).schema.names, axis=1)
        return Reference(
            predictor(model, rows, flags),
            "training summaries",
            "Rows are compared with the model's training rows, from summaries saved with it.",
        )
    p = predictor(model, data.frame, flags)
    if _has_counts(p):
        sentence = "Rows are compared with the model's training rows, by the counts in its trees."
        return Reference(p, "training counts", sentence)
    if flags.units is not None and _has_counts(predictor(model, data.frame, flags, usual=True)):
        raise ValueError(
            f"The model's training counts give no values in {flags.units} units; leave --units "
            f"out. Or: {_BACKGROUND_CURE}"
        )
    if len(data.frame) < _FEWEST_AS_OWN_REFERENCE:
        raise ValueError(
            f"The model keeps no record of its training rows, and {flags.data.name} has too few "
            f"to stand in for them: {counted(len(data.frame), 'row')}. {_BACKGROUND_CURE}"
        )
    sentence = (
        f"{_compared_with(data, 'the file itself')} The model keeps no usable record of its "
        f"training rows, so a row's values depend on the others in the file. {_BACKGROUND_CURE}"
    )
    return Reference(p, "this file", sentence)


def _has_counts(p: Predictor) -> bool:
    try:
        training_counts.find_scores(p.replace(label=p.labels[0]) if _needs_label(p) else p)
    except Unreadable:
        return False
    return True


def _compared_with(sample: Sample, source: str) -> str:
    rows = counted(total := sum(sample.lengths), "row")
    if len(sample.frame) < total:
        rows = f"{len(sample.frame):,} rows drawn at random from the {total:,}"
    return f"Rows are compared with the average of {rows} of {source}."


def predictor(model: Any, data: Any, flags: Flags, usual: bool = False) -> Predictor:
    """With `usual`, in the model's default units whatever the flags say."""
    p = Predictor(model, data, units=None if usual else flags.units)
    if flags.label is None:
        return p
    if not p.labels:
        raise ValueError("--label does not apply: this model predicts an amount. Leave it out.")
    by_text = {str(label).casefold(): label for label in p.labels}
    by_text |= {str(label): label for label in p.labels}
    for text in (flags.label, flags.label.casefold(), f"{flags.label}.0"):
        if text in by_text:
            return p.replace(label=by_text[text])
    raise ValueError(
        f"--label: there is no class {flags.label!r}. {suggestion(flags.label, p.labels)}"
    )


def plain_units(p: Predictor) -> tuple[str, str] | None:
    """A heading and the units for a score's prediction as people think of it, if there is one."""
    adapter = bind(p).adapter
    if adapter.probability is not None:
        return "probability", "probability"
    return None if adapter.link_name is None else ("amount", "prediction")


def _needs_label(p: Predictor) -> bool:
    return bool(p.labels) and p.label is None


def require_label(p: Predictor) -> None:
    if _needs_label(p):
        raise ValueError(f"Say which to explain with --label: one of {listing(p.labels, 20)}.")
