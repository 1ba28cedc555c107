"""`whyfit report` and `whyfit demo`."""

from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from whyfit._arrays import Floats
from whyfit._checks import Notes, counted, refuse_options
from whyfit._cli import models, roles, screening
from whyfit._cli.challenger import fit_challenger
from whyfit._cli.compiling_ahead import compiling_ahead
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.kinds import fit_model
from whyfit._cli.reference import Sample, find_label, predictor, require_label, stated_threshold
from whyfit._cli.screening import Labelled
from whyfit._counterfactuals.constraints import Constraints
from whyfit._estimates import labels_of
from whyfit._files import writable
from whyfit._performance.pairing import at_one_cut_off
from whyfit._predictor.predictor import Predictor
from whyfit._report import page
from whyfit._report.brief import Brief, Subject, rare_levels
from whyfit._report.cases import checked_count
from whyfit._report.rare_levels import RareLevels
from whyfit._table import Table, read_table
from whyfit._table.files.reader import TableFile, find_column
from whyfit._table.further import with_columns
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
    brief, introduction = prepared(flags, notes)
    notes.say("Explaining ...")
    # Warnings from here on belong to a figure, and the page lists them with its method.
    brief = replace(brief, n_rows=flags.rows, notes=Notes(notes))
    with notes.silenced(), _openmp_for(brief.table):
        report = page.build(brief, introduction)
    report.save(output)
    for sentence in (*report.summary, f"Wrote {output}"):
        notes.say(sentence)


def prepared(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    """The models, loaded or fitted, with the rows to judge them on; and a paragraph on both."""
    return (_own_models if flags.model is None else _given_model)(flags, notes)


def _openmp_for(table: Table) -> Any:
    """On a small table OpenMP's threads gain little, and wait long if another core is busy."""
    return threadpool_limits(1 if table.values.size < _CELLS_WORTH_OPENMP else None, "openmp")


def _brief(
    subjects: tuple[Subject, ...],
    file: TableFile,
    rows: tuple[Table, Repeats | None, Floats | None],
    data: Labelled | None,
    rare: RareLevels,
    said: Description,
    flags: Flags,
) -> Brief:
    table, repeats, weights = rows
    # The audit compares the groups of a protected column even if no model is given it.
    if absent := [name for name in said.protected or () if name not in table.schema.names]:
        table = with_columns(table, screening.file_columns(file, table, absent))
    customers, by = labels_of(repeats, len(table)), None
    if flags.by is not None:
        name = find_column(flags.by, file.names, "--by")
        if name in table.schema.names:
            by = table.select([table.schema.position(name)])
        else:
            by = screening.file_columns(file, table, [name])
        rare.count(by, repeats)
    return Brief(
        subjects,
        table,
        None if data is None else data.y,
        None if data is None else said.target_label or data.target.name,
        customers,
        rare,
        said.groups,
        said.wording,
        said.protected,
        said.constraints,
        seed=flags.seed,
        weights=weights,
        unit="group" if flags.group else "customer",
        time=flags.time,
        by=by,
    )


def _own_models(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    refuse_options("without --model", **{"--background": flags.background})
    if flags.challenger is not None:
        raise ValueError(
            "--challenger is compared with the model that --model names; give that too. "
            "`whyfit fit` makes one from a table."
        )
    file, flags = screening.opened(with_settings(flags), notes)
    if flags.by is not None:
        find_column(flags.by, file.names, "--by")
    data, rare = screening.read_labelled(file, flags, notes), RareLevels()
    # Before screening, since the notes on the data may quote what is left out.
    rare.count(data.table, data.repeats)
    rare.count(data.target_table(), None)
    data = screening.screened(data, flags, notes)
    names = data.table.schema.names
    said = read_description(flags, file.names, names, data.target.name)
    # A slip in these is refused now, and not after a long fit.
    if flags.label is not None:
        find_label(data.classes, flags.label)
    stated_threshold(flags, data.classes, data.has_classes)
    train, test = _split(data, flags, notes)
    notes.say(
        f"Fitting to {counted(len(train.table), 'row')} of {counted(len(names), 'column')} ..."
    )
    linear = predictor(fit_model(train, flags, said), train.table, flags, train.weights)
    if flags.offset and data.has_classes:
        notes.add(f"The tree model learns the effect of {flags.offset!r}, as of any other column.")
        limits = said.constraints or Constraints()
        said = said._replace(constraints=replace(limits, fixed=[*limits.fixed, flags.offset]))
    with _openmp_for(train.table):
        trees = fit_challenger(train, flags, linear.model.power_)
    # Last, since on a first run the second process compiles its kernels meanwhile.
    additive = fit_model(train, replace(flags, kind="additive"), said)
    subjects = (
        Subject("linear model", linear),
        Subject("additive model", predictor(additive, train.table, flags, train.weights)),
        Subject("tree model", trees),
    )
    introduction = (
        f"Three models were fitted to {counted(len(train.table), 'row')} and "
        f"{counted(len(names), 'column')} of {flags.data.name}: a penalised linear model, an "
        "additive model (a curve for each column, and a few pairs), and a tree model (gradient "
        "boosting). The first two can be read in full. They are all tested on "
        f"{len(test.table):,} other rows, {_split_in_words(data, flags)}. "
        "Row numbers are those of the file."
    )
    rows = test.table, test.repeats, test.weights
    brief = _brief(subjects, file, rows, test, rare, said, flags)
    return replace(brief, prefers_readable=True), introduction


def _split(data: Labelled, flags: Flags, notes: Notes) -> tuple[Labelled, Labelled]:
    aside = (
        screening.latest(data, flags, notes) if flags.time else screening.held_out(data, flags.seed)
    )
    if data.repeats and (data.repeats.groups.max() + 1 < _FEWEST_CUSTOMERS or not aside.any()):
        units, how = "groups", "are kept together"
        if not flags.group:
            units, how = "customers", "were taken for one customer's"
        raise ValueError(
            f"{data.repeats.words} {how}, and there are too few {units} to test on some and fit "
            f"on the others: that takes {_FEWEST_CUSTOMERS}, and two of each class. Add {units}, "
            "or fit a model yourself and name it with --model."
        )
    return data.take(~aside), data.take(aside)


def _split_in_words(data: Labelled, flags: Flags) -> str:
    """How the rows were split, to follow "other rows"."""
    if flags.group:
        how = f"those seen last by {flags.time!r}" if flags.time else "chosen at random"
        return f"held out as whole groups of {flags.group!r}, {how}"
    if flags.time:
        return f"held out as the latest by {flags.time!r}"
    if data.repeats is None:
        return "held out at random (no customer was found to have several rows)"
    return (
        f"held out at random by customer. {data.repeats.words} were taken for one customer's and "
        "kept on the same side, also while the models were tuned"
    )


def _given_model(flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    unused = ("keep", "time", "family", "power")
    refuse_options(
        "with --model, as nothing is fitted", **{f"--{n}": getattr(flags, n) for n in unused}
    )
    stated = with_settings(flags, *unused)
    if not stated.target:
        refuse_options("without --target", **{"--by": flags.by, "--challenger": flags.challenger})
    given, data = models.Given(stated, notes), None
    file, flags = given.file, given.flags
    also = [find_column(flags.target, file.names, "--target")] if flags.target else []
    reading = given.reading(file, *also, *roles.named(flags).values())
    table = read_table(reading.whole(given.checked(reading)))
    if also:
        data = screening.labelled(table, file, flags, given.inputs, notes)
        table, repeats, weights = data.table, data.repeats, data.weights
    else:
        weights, repeats, _ = roles.read(table, flags)
        repeats = repeats or screening.repeats_in_file(file, table)
        table = roles.without(table, flags, given.inputs)
    reference = given.reference(Sample(table, [len(table)], weights))
    p = reference.predictor
    subjects: tuple[Subject, ...] = (Subject("model", p),)
    if not subjects[0].classes:
        require_label(p)
    said = read_description(flags, file.names, p.features, data and data.target.name)
    if data is not None:
        notes.add("If the model was trained on these rows, it will do worse on new ones than here.")
    assert flags.model is not None
    introduction = (
        f"The model in {flags.model.name} is explained on the {counted(len(table), 'row')} of "
        f"{flags.data.name}. {reference.sentence} Row numbers are those of the file."
    )
    if flags.challenger is not None:
        rival, own = _challenger(stated, table, notes)
        pair, table = at_one_cut_off(p, rival, notes), with_columns(table, own)
        subjects = Subject("model", pair[0]), Subject("challenger", pair[1])
        introduction += f" The challenger, in {flags.challenger.name}, is only compared with it."
    rare = rare_levels(subjects, table, repeats)
    brief = _brief(subjects, file, (table, repeats, weights), data, rare, said, flags)
    brief = replace(brief, explainer=reference.routes, made_up=reference.made_up, only_first=True)
    return brief, introduction


def _challenger(flags: Flags, table: Table, notes: Notes) -> tuple[Predictor, Table]:
    """The second model, and its columns of the table's rows, typed as it knows them."""
    given = models.Given(replace(flags, model=flags.challenger, background=None), notes)
    reading = given.reading(given.file)
    frame = reading.whole(given.checked(reading)).loc[table.index]
    return predictor(given.model, frame, replace(given.flags, units=None)), read_table(frame)
