"""`whyfit explain`: the whole file is checked first, and then explained a part at a time."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from whyfit._checks import counted, whole_number
from whyfit._cli.console import ShownNotes, reserve_stdout
from whyfit._cli.flags import Flags
from whyfit._cli.notices import given_for_notices, notices_for, refuse_unused_weights
from whyfit._files import is_standard_output, replacing, writable
from whyfit._parallel import track
from whyfit._server.notices import Notices, with_ids
from whyfit._table import make_frame
from whyfit._table.files import writer
from whyfit._table.files.reader import find_column, written


def run(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    form = flags.output_format(output)
    whole_number("--reasons", flags.reasons, minimum=0)
    if output is not None:
        flags.refuse_overwriting(writable(output))
    if to_stdout := output is None or is_standard_output(output):
        reserve_stdout()
    stdout = nullcontext(sys.stdout.buffer)
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        given, for_all = given_for_notices(flags, notes)
        ids = {find_column(name, given.file.names, "--id"): None for name in flags.id or ()}
        sample, reading = given.sample(given.file)
        reference = given.reference(sample)
        refuse_unused_weights(reference, given)
        notices = notices_for(reference, given.flags, given.names, notes, for_all)
        parts = zip(track(sample.lengths, "Explaining"), given.file.parts(), strict=False)
        frames = (
            _lines(notices, reading.frame(part), written(part, ids), notes) for _, part in parts
        )
        with stdout if output is None or to_stdout else replacing(output) as stream:
            writer.write(frames, stream, form, ids, notes)
    if output is not None:
        notes.say(f"Wrote {output}: {counted(sum(sample.lengths), 'row')}.")


def _lines(notices: Notices, rows: Any, ids: Any, notes: ShownNotes) -> Any:
    columns = notices.explain(rows[list(notices.predictor.features)], notes).columns
    copied = {name: cells.array for name, cells in ids.items()}
    return make_frame(with_ids(columns, ids.index, copied, notices.lines_per_row))
