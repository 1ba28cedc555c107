"""`whyfit explain`: the whole file is checked first, and then explained a part at a time."""

import sys
from contextlib import nullcontext, redirect_stdout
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
        ids = {find_column(name, given.file.names, "--id"): None for name in flags.id or ()}
        sample, reading = given.sample(given.file)
        reference = given.reference(sample)
        notices = Notices(reference, given, notes)
        parts = zip(track(sample.lengths, "Explaining"), given.file.parts(), strict=False)
        frames = (
            _with_ids(notices.columns(reading.frame(part)), written(part, ids)) for _, part in parts
        )
        with stdout if output is None else replacing(output) as stream:
            writer.write(frames, stream, form, ids, notes)
    if output is not None:
        notes.say(f"Wrote {output}: {counted(sum(sample.lengths), 'row')}.")


def _with_ids(columns: dict[str, Any], ids: Any) -> Any:
    copied: dict[str, Any] = {}
    for name, cells in ids.items():
        while name in {"row", *columns, *copied} or (name != cells.name and name in ids):
            name = f"input_{name}"
        copied[name] = cells.array
    return make_frame({"row": np.asarray(ids.index), **copied, **columns})
