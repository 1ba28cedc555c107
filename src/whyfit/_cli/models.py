"""The model that --model names: how it reads a file, and which cells it cannot take."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from whyfit._additive.scorecard import Scorecard
from whyfit._checks import Notes, counted, listing, refuse_options
from whyfit._cli import roles
from whyfit._cli.description import with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.reference import Reference, Sample, find_label, reference
from whyfit._linear.table.base import TableModel
from whyfit._loading import load
from whyfit._predictor.columns import columns_taken, needed_names
from whyfit._predictor.model_files import loading
from whyfit._predictor.model_files.booster_columns import Evidence
from whyfit._predictor.model_files.column_types import known_columns
from whyfit._predictor.model_files.untaken import refuse_untaken, unseen
from whyfit._predictor.wrappers import unwrap
from whyfit._table.files.reader import (
    Reading,
    TableFile,
    find_column,
    named_errors,
    same_column,
    sample_parts,
)

REFERENCE_ROWS = 10_000
_FOR_FITTING = ("time", "family", "power")


def settled(flags: Flags, *but: str) -> Flags:
    """With the columns file's settings, `but` these and those that only a fit can use."""
    unused = {f"--{name}": getattr(flags, name) for name in (*_FOR_FITTING, "keep", "special")}
    refuse_options("with --model, as nothing is fitted", **unused)
    return with_settings(flags, *_FOR_FITTING, *but)


class Given:
    """The model, and the files whose cells it types: DATA, and any --background."""

    def __init__(self, flags: Flags, notes: Notes, weighted: bool = True) -> None:
        """Unless the rows must be `weighted`, a --weight that no file has is skipped."""
        self.notes, self.model = notes, _open_model(flags)
        own = unwrap(self.model).final
        flags = _with_own_offsets(own, flags) if isinstance(own, TableModel) else flags
        if isinstance(own, Scorecard) and (flags.adverse or flags.recourse):
            flags = _with_bad_class(own, flags)
        others = [*(flags.id or ()), *roles.named(flags).values()]
        names = needed_names(self.model) or _by_position(self.model, flags, others)
        options = flags.file_options(only=names, verbatim=others)
        self.file = TableFile(flags.data, options, notes)
        self.background = TableFile(flags.background, options, notes) if flags.background else None
        # Weights belong to the rows that are compared with, so DATA itself may have none.
        files = [name for file in (self.file, self.background) if file for name in file.names]
        self.names = list(dict.fromkeys([*files, *names]))
        if not (weighted or same_column(flags.weight or "", self.names)):
            flags = replace(flags, weight=None)
        self.flags = flags = roles.resolved(flags, self.names, names)
        self.offsets = roles.named(flags, "offset", "exposure")
        self.inputs = list(dict.fromkeys([*names, *self.offsets.values()]))
        if flags.target and same_column(find_column(flags.target, files, "--target"), names):
            raise ValueError(f"--target: the model takes {flags.target!r}. Name what it predicts.")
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
        only = [*self.inputs, *also]
        return Reading(file, self.notes, only=only, **roles.typing(self.flags, self.known))

    def checked(self, reading: Reading, quoting: bool = True) -> Iterator[Any]:
        """The file's parts. Cells that the model cannot take or has not met are pointed out."""
        path, noted = reading.file.path, set()
        for part in reading:
            for role, name in roles.named(self.flags, "weight", "offset", "exposure").items():
                if name in part:
                    with named_errors(path):
                        roles.checked(role, name, part[name].to_numpy(float), part.index)
            for name, known in self.known.items():
                with named_errors(path):
                    refuse_untaken(part[name], known)
                if name not in noted and len(new := unseen(part[name], known)):
                    noted.add(name)
                    cell = f" {str(new.iloc[0])!r}" * quoting
                    self.notes.add(
                        f"{path.name}: column {name!r} has levels that the model was not "
                        f"fitted on, first{cell} in row {new.index[0]}."
                    )
            yield part

    def sample(self, file: TableFile, kept: list[Any] | None = None) -> tuple[Sample, Reading]:
        """Check every cell, and draw the rows that may serve as a reference.

        The typed parts are added to `kept`, for a caller that needs them all.
        """
        weight = self.flags.weight or ""
        own = isinstance(self.model, TableModel) and self.model._fitted().reference is not None
        is_reference = file is (self.background or (None if own else self.file))
        weighted = is_reference and same_column(weight, file.names)
        reading = self.reading(file, *[weight] * bool(weighted))
        parts: Iterable[Any] = self.checked(reading, quoting=not self.flags.serve)
        if kept is not None:
            kept.extend(parts)
            parts = kept
        frame, lengths = sample_parts(parts, REFERENCE_ROWS, self.flags.seed)
        weights = None
        if weighted:
            weights = roles.weights_of(weight, frame[weight].to_numpy(float), frame.index)
        return Sample(frame[self.inputs], lengths, weights), reading

    def reference(self, data: Sample) -> Reference:
        background = self.sample(self.background)[0] if self.background else None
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


def _with_own_offsets(model: TableModel[Any], flags: Flags) -> Flags:
    """whyfit's models remember their offset and exposure."""
    found: dict[str, Any] = {}
    for role in ("offset", "exposure"):
        own, stated = getattr(model, role), getattr(flags, role)
        if own is None and stated and same_column(stated, needed_names(model)):
            raise ValueError(
                f"The model was fitted with {stated!r} as an ordinary column, so --{role} would "
                f"count it twice. Leave it out, or fit the model again with --{role}."
            )
        found[role] = stated or (own if isinstance(own, str) else None)
    return replace(flags, **found)


def _with_bad_class(card: Scorecard, flags: Flags) -> Flags:
    """A scorecard knows which decision is the adverse one."""
    classes = card.classes_.tolist()
    bad = classes[classes[0] == card.good_]
    if flags.adverse and flags.label and find_label(classes, flags.label) != bad:
        raise ValueError(f"With --adverse, --label names the card's bad class, which is {bad!r}.")
    return replace(flags, label=flags.label or str(bad))


def _by_position(model: Any, flags: Flags, others: Sequence[str]) -> list[str]:
    """The file's names for the columns of a model that was fitted without any."""
    width, names = columns_taken(model), TableFile(flags.data, flags.file_options(), Notes()).names
    aside: set[str | None] = {find_column(name, names, "--drop") for name in flags.drop or ()}
    aside |= {same_column(name, names) for name in (*others, flags.target) if name}
    offsets = {same_column(n, names) for n in roles.named(flags, "offset", "exposure").values()}
    features = [name for name in names if name not in aside - offsets]  # it may take those too
    names = features if len(features) == width else [name for name in names if name not in aside]
    if width not in (None, len(names)):
        raise ValueError(
            f"{flags.data.name} has {counted(len(names), 'column')}: {listing(names)}. The model "
            f"takes {width}, by position. Give just those, in order, or --drop the others."
        )
    return names
