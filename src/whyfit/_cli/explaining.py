"""`whyfit explain`: the whole file is checked first, and then explained a part at a time."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._checks import counted, whole_number
from whyfit._cli import models
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.notices import Notices
from whyfit._files import replacing, writable
from whyfit._parallel import track
from whyfit._table import make_frame
from whyfit._table.files import writer
from whyfit._table.files.reader import find_column, written


def run(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    form = flags.output_format(output)
    whole_number("--reasons", flags.reasons, minimum=0)
    if output is not None:
        flags.refuse_overwriting(writable(output))
    stdout = nullcontext(sys.stdout.buffer)
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        unused = ("group", "time", "family", "power")
        # New rows need not have the weights that the columns file names.
        weighted = bool(flags.weight or flags.background)
        given = models.Given(with_settings(flags, *unused), notes, weighted)
        for_all = _take_all_labels(given)
        ids = {find_column(name, given.file.names, "--id"): None for name in flags.id or ()}
        sample, reading = given.sample(given.file)
        reference = given.reference(sample)
        notices = Notices(reference, given, notes, for_all)
        parts = zip(track(sample.lengths, "Explaining"), given.file.parts(), strict=False)
        frames = (
            _with_ids(
                notices.columns(reading.frame(part)), written(part, ids), notices.lines_per_row
            )
            for _, part in parts
        )
        with stdout if output is None else replacing(output) as stream:
            writer.write(frames, stream, form, ids, notes)
    if output is not None:
        notes.say(f"Wrote {output}: {counted(sum(sample.lengths), 'row')}.")


def _take_all_labels(given: models.Given) -> bool:
    """Whether it is ``--label all``, with no class of that name. The flags then name no label."""
    flags = given.flags
    if flags.label != "all" or "all" in map(str, getattr(given.model, "classes_", ())):
        return False
    if flags.threshold is not None or flags.adverse or flags.recourse:
        raise ValueError(
            "--threshold, --adverse and --recourse are about one class; name it with --label."
        )
    given.flags = replace(flags, label=None)
    return True


def _with_ids(columns: dict[str, Any], ids: Any, lines_per_row: int) -> Any:
    ids = ids.take(np.arange(len(ids)).repeat(lines_per_row))
    copied: dict[str, Any] = {}
    for name, cells in ids.items():
        while name in {"row", *columns, *copied} or (name != cells.name and name in ids):
            name = f"input_{name}"
        copied[name] = cells.array
    return make_frame({"row": np.asarray(ids.index), **copied, **columns})
