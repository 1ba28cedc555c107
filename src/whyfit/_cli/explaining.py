"""`whyfit explain`: the whole file is checked first, and then explained a part at a time."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._checks import counted, one_of, whole_number
from whyfit._cli import models
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.flags import Flags
from whyfit._files import replacing, writable
from whyfit._parallel import track
from whyfit._reasons.reasons import RankedReasons, rank_reasons
from whyfit._reasons.wording import Wording
from whyfit._table import make_frame
from whyfit._table.files import writer
from whyfit._table.files.grid import extra
from whyfit._table.files.reader import find_column, written


def run(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    form = _format(flags.format, output)
    whole_number("--reasons", flags.reasons, minimum=0)
    if output is not None:
        flags.refuse_overwriting(writable(output))
    stdout = nullcontext(sys.stdout.buffer)
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        given = models.Given(flags, notes)
        reading = given.reading(given.file)
        ids = {find_column(name, given.file.names, "--id"): None for name in flags.id or ()}
        sample = given.sample(reading)
        reference = given.reference(sample)
        notes.add(reference.sentence)
        models.require_label(reference.predictor)
        said = read_description(flags.columns, given.file.names, reference.predictor.features)
        parts = zip(track(sample.lengths, "Explaining"), given.file.parts(), strict=False)
        frames = (
            _explained(reference, reading.frame(part), written(part, ids), said, flags, notes)
            for _, part in parts
        )
        with stdout if output is None else replacing(output) as stream:
            writer.write(frames, stream, form, ids, notes)
    if output is not None:
        notes.say(f"Wrote {output}: {counted(sum(sample.lengths), 'row')}.")


def _format(stated: str | None, output: Path | None) -> str:
    ending = "" if output is None else output.suffix.lower().lstrip(".")
    form = (stated or ending or "csv").lower()
    one_of("--format" if stated else "The output's ending", form, writer.FORMATS)
    if form == "parquet" and output is None:
        raise ValueError("Parquet cannot go to standard output; name a file with -o.")
    if form == "parquet":
        extra("pyarrow.parquet", "parquet")  # before the long work, not after it
    return form


def _explained(
    reference: models.Reference,
    part: Any,
    ids: Any,
    said: Description,
    flags: Flags,
    notes: ShownNotes,
) -> Any:
    p = reference.predictor
    why = reference.shapley(part[list(p.features)], groups=said.groups, random_state=flags.seed)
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
    if flags.reasons:
        words = Wording(said.wording, why._rows.schema, why.features, made)
        watched = [name for name in said.protected or () if name in p.features]
        columns |= _reason_columns(rank_reasons(why, flags.reasons, "both", words, watched, notes))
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
