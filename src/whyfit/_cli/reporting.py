"""`whyfit report` and `whyfit demo`."""

from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from whyfit._audit.rows import with_columns
from whyfit._checks import Notes, counted, refuse_options
from whyfit._cli import models, screening
from whyfit._cli.challenger import fit_challenger
from whyfit._cli.compiling_ahead import compiling_ahead
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.fitting import fit_penalised
from whyfit._cli.flags import Flags
from whyfit._cli.screening import Labelled
from whyfit._estimates import labels_of
from whyfit._files import writable
from whyfit._report import page
from whyfit._report.brief import Brief, Subject, rare_levels
from whyfit._report.cases import checked_count
from whyfit._report.rare_levels import RareLevels
from whyfit._table import Table, read_table
from whyfit._table.files.reader import TableFile, find_column
from whyfit._table.repeats import Repeats

_FEWEST_CUSTOMERS = 10
_CELLS_WORTH_OPENMP = 2_000_000


def demo(output: Path, notes: ShownNotes) -> None:
    with resources.as_file(resources.files("whyfit._cli") / "data") as folder:
        flags = Flags(folder / "orders.csv", target="fraud", columns=folder / "orders.toml")
        run(flags, output, notes)


@compiling_ahead()
def run(flags: Flags, output: Path, notes: ShownNotes) -> None:
    flags.refuse_overwriting(writable(output))
    checked_count("--rows", flags.rows)
    brief, introduction = (_two_models if flags.model is None else _given_model)(flags, notes)
    notes.say("Explaining ...")
    # Warnings from here on belong to a figure, and the page lists them with its method.
    brief = replace(brief, n_rows=flags.rows, notes=Notes(notes))
    with notes.silenced(), _openmp_for(brief.table):
        report = page.build(brief, introduction)
    report.save(output)
    for sentence in (*report.summary, f"Wrote {output}"):
        notes.say(sentence)


def _openmp_for(table: Table) -> Any:
    """On a small table OpenMP's threads gain little, and wait long if another core is busy."""
    return threadpool_limits(1 if table.values.size < _CELLS_WORTH_OPENMP else None, "openmp")


def _brief(
    subjects: tuple[Subject, ...],
    file: TableFile,
    rows: tuple[Table, Repeats | None],
    data: Labelled | None,
    rare: RareLevels,
    said: Description,
    flags: Flags,
) -> Brief:
    table, repeats = rows
    # The audit compares the groups of a protected column even if no model is given it.
    if absent := [name for name in said.protected or () if name not in table.schema.names]:
        table = with_columns(table, screening.file_columns(file, table, absent))
    return Brief(
        subjects,
        table,
        None if data is None else data.y,
        None if data is None else said.target_label or data.target.name,
        labels_of(repeats, len(table)),
        rare,
        said.groups,
        said.wording,
        said.protected,
        said.constraints,
        seed=flags.seed,
    )


def _two_models(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    refuse_options("without --model", **{"--background": flags.background})
    file = TableFile(flags.data, flags.file_options(), notes)
    data, rare = screening.read_labelled(file, flags, notes), RareLevels()
    # Before screening, since the notes on the data may quote what is left out.
    rare.count(data.table, data.repeats)
    rare.count(data.target_table(), None)
    data = screening.screened(data, flags, notes)
    names = data.table.schema.names
    said = read_description(flags.columns, file.names, names, data.target.name)
    train, test = _split(data, flags)
    notes.say(
        f"Fitting to {counted(len(train.table), 'row')} of {counted(len(names), 'column')} ..."
    )
    linear = models.predictor(fit_penalised(train, flags), train.table, flags)
    with _openmp_for(train.table):
        trees = models.predictor(*fit_challenger(train, flags.seed), flags)
    subjects = (Subject("linear model", linear), Subject("tree model", trees))
    introduction = (
        f"Two models were fitted to {counted(len(train.table), 'row')} and "
        f"{counted(len(names), 'column')} of {flags.data.name}: a penalised linear model, and "
        "a tree model (gradient boosting). They are tested and explained on "
        f"{len(test.table):,} other rows, {_split_in_words(data)}. "
        "Row numbers are those of the file."
    )
    return _brief(subjects, file, (test.table, test.repeats), test, rare, said, flags), introduction


def _split(data: Labelled, flags: Flags) -> tuple[Labelled, Labelled]:
    aside = screening.held_out(data, flags.seed)
    if data.repeats and (data.repeats.groups.max() + 1 < _FEWEST_CUSTOMERS or not aside.any()):
        raise ValueError(
            f"{data.repeats.words} were taken for one customer's, and there are too few customers "
            f"to test on some and fit on the others: that takes {_FEWEST_CUSTOMERS}, and two of "
            "each class. Add customers, or fit a model yourself and name it with --model."
        )
    return data.take(~aside), data.take(aside)


def _split_in_words(data: Labelled) -> str:
    """How the rows were split, to follow "other rows"."""
    if data.repeats is None:
        return "held out at random (no customer was found to have several rows)"
    return (
        f"held out at random by customer. {data.repeats.words} were taken for one customer's and "
        "kept on the same side, also while the models were tuned"
    )


def _given_model(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    refuse_options("with --model, which takes its own columns", **{"--keep": flags.keep})
    given, data = models.Given(flags, notes), None
    file = given.file
    also = [find_column(flags.target, file.names, "--target")] if flags.target else []
    reading = given.reading(file, *also)
    table = read_table(reading.whole(given.checked(reading)))
    if also:
        data = screening.labelled(table, file, flags, notes)
    table = table if data is None else data.table
    repeats = screening.repeats_in_file(file, table) if data is None else data.repeats
    reference = given.reference(models.Sample(table, [len(table)]))
    p = reference.predictor
    subjects = (Subject("model", p),)
    if not subjects[0].classes:
        models.require_label(p)
    said = read_description(flags.columns, file.names, p.features, data and data.target.name)
    if data is not None:
        notes.add("If the model was trained on these rows, it will do worse on new ones than here.")
    assert flags.model is not None
    introduction = (
        f"The model in {flags.model.name} is explained on the {counted(len(table), 'row')} of "
        f"{flags.data.name}. {reference.sentence} Row numbers are those of the file."
    )
    rare = rare_levels(subjects, table, repeats)
    brief = _brief(subjects, file, (table, repeats), data, rare, said, flags)
    return replace(brief, explainer=reference.shapley, made_up=reference.made_up), introduction
