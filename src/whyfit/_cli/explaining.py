"""`whyfit explain`: the whole file is checked first, and then explained a part at a time."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyfit._checks import Notes, counted, one_of, whole_number
from whyfit._cli import models
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.flags import Flags
from whyfit._files import replacing, writable
from whyfit._parallel import track
from whyfit._predictor.adapters.recognise import needed_names
from whyfit._reasons.reasons import RankedReasons, rank_reasons
from whyfit._reasons.wording import Wording
from whyfit._table import make_frame
from whyfit._table.files import writer
from whyfit._table.files.grid import extra
from whyfit._table.files.options import FileOptions
from whyfit._table.files.reader import column_names, find_column, stream_file


class Wanted(NamedTuple):
    output: Path | None
    form: str | None
    ids: tuple[str, ...]
    reasons: int


def run(flags: Flags, wanted: Wanted, notes: ShownNotes) -> None:
    stdout = sys.stdout
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        _run(flags, wanted, notes, stdout)


def _run(flags: Flags, wanted: Wanted, notes: ShownNotes, stdout: Any) -> None:
    form = _format(wanted)
    whole_number("--reasons", wanted.reasons, minimum=0)
    if wanted.output is not None:
        flags.refuse_overwriting(writable(wanted.output))
    model = models.open_model(flags)
    options = models.options_for(model, flags, notes, *wanted.ids)
    names = column_names(flags.data, flags.file) if wanted.ids else []
    ids = tuple(dict.fromkeys(find_column(name, names, "--id") for name in wanted.ids))
    inputs = needed_names(model) or [name for name in options.only if name not in wanted.ids]
    flags = replace(flags, file=replace(options, only=tuple(inputs)))
    data, options = models.survey(flags, notes, ids)
    sample = data._replace(frame=data.frame.drop(columns=list(options.verbatim)))
    reference = models.reference(model, sample, flags, models.read_background(flags, notes))
    notes.add(reference.sentence)
    models.require_label(reference.predictor)
    said = read_description(flags, reference.predictor.features)

    parts = _with_identifiers(flags.data, options, ids, notes)
    frames = (
        _explained(reference, *next(parts), said, wanted.reasons, flags.seed, notes)
        for _ in track(range(data.parts), "Explaining")
    )
    if wanted.output is None:
        stdout.reconfigure(encoding="utf-8", newline="")
        writer.write_text(frames, stdout, form, ids, notes)
    else:
        with replacing(wanted.output) as stream:
            writer.write_bytes(frames, stream, form, ids, notes)
        notes.say(f"Wrote {wanted.output}: {counted(data.rows, 'row')}.")


def _with_identifiers(
    path: Path, options: FileOptions, ids: tuple[str, ...], notes: Notes
) -> Iterator[tuple[Any, Any]]:
    """Each part as the model takes it, and its identifiers as they are written."""
    parts = stream_file(path, options, notes)
    if all(name in options.verbatim for name in ids):
        return ((part, part[list(ids)]) for part in parts)
    # An identifier that is also one of the model's columns is read a second time, untyped.
    plain = replace(options, only=ids, verbatim=ids, known={}, spellings={})
    copies = (part[list(ids)] for part in stream_file(path, plain, Notes()))
    return zip(parts, copies, strict=True)


def _format(wanted: Wanted) -> str:
    ending = "" if wanted.output is None else wanted.output.suffix.lower().lstrip(".")
    form = (wanted.form or ending or "csv").lower()
    one_of("--format" if wanted.form else "The output's ending", form, writer.FORMATS)
    if form == "parquet" and wanted.output is None:
        raise ValueError("Parquet cannot go to standard output; name a file with -o.")
    if form == "parquet":
        extra("pyarrow.parquet", "parquet")  # before the long work, not after it
    return form


def _explained(
    reference: models.Reference,
    part: Any,
    ids: Any,
    said: Description,
    top: int,
    seed: int,
    notes: ShownNotes,
) -> Any:
    p = reference.predictor
    why = reference.shapley(part[list(p.features)], groups=said.groups, random_state=seed)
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
        columns |= _reason_columns(rank_reasons(why, top, "both", words, watched, notes))
    columns["reference"] = reference.source
    copied: dict[str, Any] = {}
    for name, cells in ids.items():
        while name in {"row", *columns, *copied} or (name != cells.name and name in ids):
            name = f"input_{name}"
        copied[name] = cells.array
    return make_frame({"row": np.asarray(part.index), **copied, **columns})


def _reason_columns(ranked: RankedReasons) -> dict[str, Any]:
    kinds = {"reason": ranked.sentences, "reason_code": ranked.codes}
    # Each text is converted to the frame's own strings once, and copied from there.
    texts = {name: make_frame({name: one.texts})[name].array for name, one in kinds.items()}
    return {
        f"{name}_{rank + 1}": texts[name].take(one.which[:, rank])
        for rank in range(ranked.picks.shape[1])
        for name, one in kinds.items()
    }
