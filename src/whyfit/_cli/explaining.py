"""`whyfit explain`: one pass to check the file and sample a background, one to explain it."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyfit._attribution.shapley import shapley
from whyfit._checks import Notes, counted, one_of, whole_number
from whyfit._cli import models
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.flags import Flags
from whyfit._files import replacing, writable
from whyfit._model.predictor import Predictor
from whyfit._parallel import track
from whyfit._review.reasons import Told, tell
from whyfit._review.wording import Wording
from whyfit._table import make_frame
from whyfit._table.files import writer
from whyfit._table.files.grid import extra
from whyfit._table.files.options import FileOptions
from whyfit._table.files.reader import find_column, stream_file, survey_file
from whyfit._table.files.sampling import Sample, sample_parts

_REFERENCE_ROWS = 10_000
_FEWEST_AS_OWN_BACKGROUND = 20


class Wanted(NamedTuple):
    output: Path | None
    form: str | None
    background: Path | None
    ids: tuple[str, ...]
    reasons: int


def run(flags: Flags, wanted: Wanted, notes: ShownNotes) -> None:
    form = _format(wanted)
    whole_number("--reasons", wanted.reasons, minimum=0)
    if wanted.output is not None:
        flags.refuse_overwriting(writable(wanted.output), wanted.background)
    model = models.open_model(flags)
    options = models.options_for(model, flags.file)
    with_ids = replace(models.options_for(model, flags.file, *wanted.ids), verbatim=wanted.ids)
    data, with_ids = _surveyed(flags.data, with_ids, flags.seed, notes)
    ids = [find_column(name, data.frame.columns, "--id") for name in wanted.ids]
    reference = data
    if wanted.background is not None:
        reference, _ = _surveyed(wanted.background, options, flags.seed, notes)
    _note_reference(reference, wanted, notes)
    unused = [name for name in ids if name in reference.frame and name not in options.only]
    p = models.predictor(model, reference.frame.drop(columns=unused), flags)
    models.require_label(p)
    said = read_description(flags, p.features)

    stream = stream_file(flags.data, with_ids, notes)
    frames = (
        _explained(p, next(stream), ids, said, wanted.reasons, flags.seed, notes)
        for _ in track(range(data.parts), "Explaining")
    )
    if wanted.output is None:
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        writer.write_text(frames, sys.stdout, form)
    else:
        _write_file(frames, wanted.output, form)
        notes.say(f"Wrote {wanted.output}: {counted(data.rows, 'row')}.")


def _surveyed(
    path: Path, options: FileOptions, seed: int, notes: Notes
) -> tuple[Sample, FileOptions]:
    def sample(parts: Iterator[Any], notes: Notes) -> Sample:
        return sample_parts(_checked(parts, path, options, notes), _REFERENCE_ROWS, seed)

    return survey_file(path, options, notes, sample)


def _checked(parts: Iterator[Any], path: Path, options: FileOptions, notes: Notes) -> Iterator[Any]:
    """The file's parts. Cells that a model from `fit` cannot take or has not met are named."""
    told: set[str] = set()
    for part in parts:
        for name, known in options.known.items():
            if name not in part:
                continue
            cells = part[name]
            if cells.dtype.kind == "f" and len(rows := cells.index[np.isinf(cells)]):
                raise ValueError(
                    f"{path.name}: row {rows[0]}, column {name!r} is infinite; "
                    "correct or empty the cell."
                )
            if known.kind == "category" and name not in told:
                new = cells[cells.notna() & ~cells.isin(known.levels)]
                if len(new):
                    told.add(name)
                    notes.add(
                        f"{path.name}: column {name!r} has levels that the model was not fitted "
                        f"on, first {str(new.iloc[0])!r} in row {new.index[0]}."
                    )
        yield part


def _format(wanted: Wanted) -> str:
    ending = "" if wanted.output is None else wanted.output.suffix.lower().lstrip(".")
    form = (wanted.form or ending or "csv").lower()
    one_of("--format" if wanted.form else "The output's ending", form, writer.FORMATS)
    if form == "parquet" and wanted.output is None:
        raise ValueError("Parquet cannot go to standard output; name a file with -o.")
    if form == "parquet":
        extra("pyarrow.parquet", "parquet")  # before the long work, not after it
    return form


def _note_reference(reference: Sample, wanted: Wanted, notes: ShownNotes) -> None:
    if wanted.background is None and reference.rows < _FEWEST_AS_OWN_BACKGROUND:
        raise ValueError(
            f"Rows are explained against an average row, and {counted(reference.rows, 'row')} are "
            "too few for one. Name a larger table, such as the training data, with --background."
        )
    source = "the file itself" if wanted.background is None else wanted.background.name
    rows = counted(reference.rows, "row")
    if len(reference.frame) < reference.rows:
        rows = f"{len(reference.frame):,} rows drawn at random from the {reference.rows:,}"
    notes.add(f"Rows are compared with the average of {rows} of {source}.")


def _explained(
    p: Predictor,
    part: Any,
    ids: list[str],
    said: Description,
    top: int,
    seed: int,
    notes: ShownNotes,
) -> Any:
    why = shapley(p, part[list(p.features)], groups=said.groups, random_state=seed)
    made = why.provenance
    columns: dict[str, Any] = {"units": made.units}
    if made.label is not None:
        columns["label"] = str(made.label)
    columns |= {"prediction": why.prediction, "baseline": why.baseline}
    if made.units in ("log_odds", "raw") and (plain := models.plain_units(p)):
        columns[plain[0]] = p.replace(units=plain[1]).predict(part[list(p.features)])
    columns |= {f"shapley_{name}": why.values[:, at] for at, name in enumerate(why.features)}
    if not made.exact:
        columns |= {f"std_error_{n}": why.std_error[:, at] for at, n in enumerate(why.features)}
    for note in made.notes:
        notes.add(note)
    if top:
        words = Wording(said.wording, why._rows.schema, why.features, made)
        watched = [name for name in said.protected or () if name in p.features]
        columns |= _reason_columns(tell(why, top, "both", words, watched, notes))
    copied = {
        "input_" * (name in columns or name == "row") + name: part[name].array for name in ids
    }
    return make_frame({"row": np.asarray(part.index), **copied, **columns})


def _reason_columns(told: Told) -> dict[str, Any]:
    kinds = {"reason": told.sentences, "reason_code": told.codes}
    # Each text is converted to the frame's own strings once, and copied from there.
    texts = {name: make_frame({name: one.texts})[name].array for name, one in kinds.items()}
    return {
        f"{name}_{rank + 1}": texts[name].take(one.which[:, rank])
        for rank in range(told.picks.shape[1])
        for name, one in kinds.items()
    }


def _write_file(frames: Iterator[Any], path: Path, form: str) -> None:
    with replacing(path) as scratch:
        if form == "parquet":
            writer.write_parquet(frames, scratch)
            return
        with scratch.open("w", encoding="utf-8", newline="") as stream:
            writer.write_text(frames, stream, form)
