"""`whyfit report` and `whyfit demo`."""

from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from whyfit._arrays import Bools
from whyfit._checks import Notes, counted, refuse_options
from whyfit._cli import models
from whyfit._cli.challenger import fit_challenger
from whyfit._cli.compiling_ahead import compiling_ahead
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.fitting import fit_penalised
from whyfit._cli.flags import Flags
from whyfit._cli.screening import Labelled, read_for_fitting, read_labelled, read_unlabelled
from whyfit._files import writable
from whyfit._report import page
from whyfit._report.brief import Brief, Subject, with_columns
from whyfit._report.cases import checked_count
from whyfit._table import Table, read_table
from whyfit._table.files.reader import read_file, same_column

_HELD_OUT_EVERY = 5
_CELLS_WORTH_OPENMP = 2_000_000


def demo(output: Path, notes: ShownNotes) -> None:
    with resources.as_file(resources.files("whyfit._cli") / "data") as folder:
        flags = Flags(folder / "orders.csv", target="fraud", columns=folder / "orders.toml")
        run(flags, output, 24, notes)


@compiling_ahead()
def run(flags: Flags, output: Path, rows: int, notes: ShownNotes) -> None:
    flags.refuse_overwriting(writable(output))
    checked_count("--rows", rows)
    brief, introduction = (_two_models if flags.model is None else _given_model)(flags, notes)
    notes.say("Explaining ...")
    # Warnings from here on belong to a figure, and the page lists them with its method.
    brief = replace(brief, n_rows=rows, notes=Notes(notes))
    with notes.silenced(), _openmp_for(brief.table):
        report = page.build(brief, introduction)
    report.save(output)
    for sentence in (*report.summary, f"Wrote {output}"):
        notes.say(sentence)


def _openmp_for(table: Table) -> Any:
    """On a small table OpenMP's threads gain little, and wait long if another core is busy."""
    return threadpool_limits(1 if table.values.size < _CELLS_WORTH_OPENMP else None, "openmp")


def held_out(data: Labelled, seed: int) -> Bools:
    """A random fifth of the rows, and of each class."""
    order = np.random.default_rng(seed).permutation(len(data.cells))
    if data.has_classes:
        order = order[np.argsort(data.cells[order], kind="stable")]
    return np.isin(np.arange(len(order)), order[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY])


def _brief(
    subjects: tuple[Subject, ...],
    table: Table,
    data: Labelled | None,
    said: Description,
    flags: Flags,
) -> Brief:
    return Brief(
        subjects,
        _with_protected(table, said, flags),
        None if data is None else data.y,
        None if data is None else said.target_label or data.target.name,
        said.groups,
        said.wording,
        said.protected,
        said.constraints,
        seed=flags.seed,
    )


def _with_protected(table: Table, said: Description, flags: Flags) -> Table:
    """The audit compares the groups of a protected column even if no model is given it."""
    absent = [name for name in said.protected or () if name not in table.schema.names]
    if not absent:
        return table
    options = replace(
        flags.file,
        drop=tuple(name for name in flags.file.drop if same_column(name, absent) is None),
        only=flags.file.only and (*flags.file.only, *absent),
    )
    frame = read_file(flags.data, options, Notes())
    return with_columns(table, read_table(frame.loc[table.index, absent]))


def _two_models(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    data = read_for_fitting(flags, notes)
    names = data.table.schema.names
    said = read_description(flags, names, data.target.name)
    aside = held_out(data, flags.seed)
    train, test = data.take(~aside), data.take(aside)
    notes.say(
        f"Fitting to {counted(len(train.table), 'row')} of {counted(len(names), 'column')} ..."
    )
    linear = models.predictor(fit_penalised(train, flags.seed), train.table, flags)
    with _openmp_for(train.table):
        trees = models.predictor(*fit_challenger(train, flags.seed), flags)
    subjects = (Subject("linear model", linear), Subject("tree model", trees))
    introduction = (
        f"Two models were fitted to {counted(len(train.table), 'row')} and "
        f"{counted(len(names), 'column')} of {flags.data.name}: a penalised linear model, and "
        "a tree model (gradient boosting). They are tested and explained on "
        f"{len(test.table):,} other rows, held out at random. Row numbers are those of the file."
    )
    return _brief(subjects, test.table, test, said, flags), introduction


def _given_model(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    refuse_options("with --model, which takes its own columns", **{"--keep": flags.keep or None})
    model = models.open_model(flags)
    also = () if flags.target is None else (flags.target,)
    flags = replace(flags, file=models.options_for(model, flags.file, *also))
    data = None if flags.target is None else read_labelled(flags, notes)
    table = read_unlabelled(flags, notes) if data is None else data.table
    p = models.predictor(model, table, flags)
    if not Subject("model", p).classes:
        models.require_label(p)
    said = read_description(flags, p.features, None if data is None else data.target.name)
    if data is not None:
        notes.add("If the model was trained on these rows, it will do worse on new ones than here.")
    assert flags.model is not None
    introduction = (
        f"The model in {flags.model.name} is explained on the {counted(len(table), 'row')} of "
        f"{flags.data.name}, which are also the reference data. Row numbers are those of the file."
    )
    return _brief((Subject("model", p),), table, data, said, flags), introduction
