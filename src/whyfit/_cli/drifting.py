"""`whyfit drift`: both files are checked, and tallied a part at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._checks import counted
from whyfit._cli import models, roles
from whyfit._cli.console import ShownNotes, one_line
from whyfit._cli.description import read_description
from whyfit._cli.flags import Flags
from whyfit._cli.reference import predictor, require_label
from whyfit._drift.customers import by_customer
from whyfit._drift.drift import Comparison
from whyfit._drift.tally import Job, Source, Tally, tally_parts
from whyfit._files import replacing, writable, write_text
from whyfit._masking.players import players_of
from whyfit._parallel import track
from whyfit._predictor.predictor import bind
from whyfit._results.importance import Importance
from whyfit._table.files import writer
from whyfit._table.files.reader import (
    Reading,
    TableFile,
    find_column,
    named_errors,
    same_column,
    sample_parts,
    written,
)
from whyfit._table.repeats import is_identifier_name


def run(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    form = flags.output_format(output, "html") if output or flags.format else None
    # The earlier file has the place of a background: its levels are the ones that count as known.
    flags = replace(flags, data=flags.after, background=flags.before)
    if output is not None:
        flags.refuse_overwriting(writable(output))
    with redirect_stdout(sys.stderr):  # LightGBM, for one, prints its warnings
        given = models.Given(models.settled(flags), notes)
        compared = _compare(given)
        found = compared.result()
    for note in found.provenance.notes:
        notes.add(note)
    if form is None:
        _print(found)
        return
    if form == "html":
        _write_page(compared, found, flags, output)
    else:
        frame = found.to_frame().iloc[found._ranking()]
        with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as stream:
            writer.write([frame], stream, form, (), notes)
    for sentence in (*found.summary, *[f"Wrote {output}"] * (output is not None)):
        notes.say(sentence)


def _compare(given: models.Given) -> Comparison:
    flags, files = given.flags, filter(None, (given.background, given.file))
    readings = [given.reading(file, *_roles_in(file, flags)) for file in files]
    # Every cell is checked before the long work. The earlier rows also give the model its types.
    sampled = [
        sample_parts(_checked(given, r), models.REFERENCE_ROWS, flags.seed) for r in readings
    ]
    p = predictor(given.model, sampled[0][0][given.inputs], flags)
    require_label(p)
    model = bind(p)
    groups = read_description(flags, given.names, p.features).groups
    job, tallies = Job(p, players_of(model, groups), flags.seed), []
    for what, reading, (_, lengths) in zip(("before", "after"), readings, sampled, strict=True):
        file = reading.file
        read = partial(_tally_file, reading, lengths, flags)
        tallies.append(by_customer(read, job, what, model.notes))
        if flags.group and tallies[-1].rows.is_one_group:
            raise ValueError(
                f"--group: column {flags.group!r} is the same in every row of {file.path.name}; "
                "it needs two."
            )
    return Comparison.of(model, job, tallies)


def _tally_file(reading: Reading, lengths: Sequence[int], flags: Flags, job: Job) -> Tally:
    file = reading.file
    parts = zip(track(lengths, f"Reading {file.path.name}"), file.parts(), strict=False)
    sources = (Source(_frame(reading, part), flags.weight, flags.group) for _, part in parts)
    with named_errors(file.path):
        return tally_parts(job, "the file", sources, sum(lengths))


def _frame(reading: Reading, part: Any) -> Any:
    """With any identifiers, as they are written, which may show whose rows are whose."""
    frame, file = reading.frame(part), reading.file
    taken = [*frame, *file.options.drop]
    names = [n for n in file.names if is_identifier_name(n) and not same_column(n, taken)]
    return frame.join(written(part, names)) if names else frame


def _roles_in(file: TableFile, flags: Flags) -> list[str]:
    named = roles.named(flags, "weight", "group")
    with named_errors(file.path):
        for role, name in named.items():
            find_column(name, file.names, f"--{role}")
    return list(named.values())


def _checked(given: models.Given, reading: Reading) -> Iterator[Any]:
    weight, group, total = given.flags.weight, given.flags.group, 0.0
    for part in given.checked(reading, quoting=False):
        total += part[weight].sum() if weight else 1
        if group:
            with named_errors(reading.file.path):
                roles.checked("group", group, np.where(part[group].isna(), np.nan, 0), part.index)
        yield part
    if not total:
        name = reading.file.path.name
        raise ValueError(f"--weight: column {weight!r} is 0 in every row of {name}.")


def _print(found: Importance) -> None:
    """The notes have gone to standard error. Names may hold characters that steer a terminal."""
    plain = replace(
        found,
        features=tuple(map(one_line, found.features)),
        summary=tuple(map(one_line, found.summary)),
        provenance=replace(found.provenance, notes=()),
    )
    print(plain)


def _write_page(compared: Comparison, found: Importance, flags: Flags, output: Path | None) -> None:
    from whyfit._report import drift_page

    assert flags.model is not None
    before, after = (counted(one.rows.seen, "row") for one in compared.tallies)
    introduction = (
        f"The model in {flags.model.name} is applied to the {before} of {flags.before.name} "
        f"(before) and the {after} of {flags.after.name} (after)."
    )
    page = drift_page.build(compared, found, introduction)
    write_text(output, page) if output else sys.stdout.buffer.write(page.encode())
