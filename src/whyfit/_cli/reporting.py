"""`whyfit report`, which `whyfit demo` also runs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes, counted, refuse_options
from whyfit._cli import models, roles, screening
from whyfit._cli.challenger import fit_challenger
from whyfit._cli.compiling_ahead import compiling_ahead
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.kinds import directions, fit_model
from whyfit._cli.reference import Sample, find_label, predictor, require_label, stated_threshold
from whyfit._cli.screening import Labelled
from whyfit._counterfactuals.constraints import Constraints
from whyfit._estimates import labels_of
from whyfit._files import writable
from whyfit._losses.losses import read_loss
from whyfit._performance.pairing import at_one_cut_off
from whyfit._predictor.predictor import Predictor
from whyfit._report import naming, page
from whyfit._report.brief import CHOSEN, Brief, Rows, Subject, rare_levels
from whyfit._report.rare_levels import RareLevels
from whyfit._table import Table, read_table
from whyfit._table.files.reader import Reading, TableFile, find_column, same_column
from whyfit._table.further import with_columns
from whyfit._table.repeats import Repeats

_FEWEST_CUSTOMERS = 10
_CELLS_WORTH_OPENMP = 2_000_000


@compiling_ahead()
def run(flags: Flags, output: Path, notes: ShownNotes) -> None:
    flags.refuse_overwriting(writable(output))
    naming.checked_count("--rows", flags.rows)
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
    if flags.model is not None:
        return given_model(models.settled(flags), notes)
    return own_models(*screening.opened(with_settings(flags), notes), notes)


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
        ids=_identifiers(file, table, flags),
    )


def _identifiers(file: TableFile, table: Table, flags: Flags) -> Array | None:
    """Of the table's rows, as they are written."""
    if not (names := [find_column(name, file.names, "--id") for name in flags.id or ()]):
        return None
    kept = [part[part.index.isin(table.index)] for part in file.written(names)]
    ids = naming.identifiers([[cell for part in kept for cell in part[name]] for name in names])
    assert ids is not None
    numbers = np.concatenate([part.index for part in kept])
    return np.asarray(ids[np.searchsorted(numbers, table.index)])


def _asked(file: TableFile, table: Table, flags: Flags) -> Rows | None:
    """The rows of --show, from the whole file: one may have no target yet, or be fitted to."""
    if not flags.show:
        return None
    ids = _identifiers(file, table, flags)
    at = naming.find(table, ids, flags.show, "--show")
    rows, outcomes = table.take(at), [None] * len(at)
    if flags.target is not None:
        target = table.schema.position(find_column(flags.target, table.schema.names, "--target"))
        outcomes = [*map(table.schema.columns[target].value, rows.values[:, target])]
        outcomes = [None if cell != cell else cell for cell in outcomes]
    return Rows(rows, naming.names(table, ids, at), outcomes, [CHOSEN] * len(at))


def _with_asked(brief: Brief, asked: Rows | None, train: Table | None = None) -> Brief:
    if asked is None:
        return brief
    own = asked.table.schema.names
    table = asked.table.select(own.index(name) for name in brief.table.schema.names if name in own)
    seen = np.isin(table.index, [] if train is None else train.index)
    groups = [CHOSEN + ", used in fitting" * bool(is_seen) for is_seen in seen]
    return replace(brief, asked=asked._replace(table=table, groups=groups))


def own_models(file: TableFile, flags: Flags, notes: ShownNotes) -> tuple[Brief, str]:
    refuse_options("without --model", **{"--background": flags.background})
    if flags.challenger is not None:
        raise ValueError(
            "--challenger is compared with the model that --model names; give that too. "
            "`whyfit fit` makes one from a table."
        )
    if flags.by is not None:
        find_column(flags.by, file.names, "--by")
    flags, asked = _without_ids(file, flags), None
    data, rare = screening.read_labelled(file, flags, notes), RareLevels()
    if flags.show:
        whole = Reading(file, Notes(), **roles.typing(flags, {})).whole()
        asked = _asked(file, read_table(whole), flags)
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
    for words in directions(train, flags, said):
        notes.add(f"In the linear and additive models, but not in the tree model, {words}")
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
    return _with_asked(replace(brief, prefers_readable=True), asked, train.table), introduction


def _without_ids(file: TableFile, flags: Flags) -> Flags:
    """No model is fitted to an --id column, and no note quotes its cells."""
    ids = (find_column(name, file.names, "--id") for name in flags.id or ())
    kept = {same_column(name, file.names) for name in (*(flags.keep or ()), flags.target or "")}
    return replace(flags, drop=[*(flags.drop or ()), *(name for name in ids if name not in kept)])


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


def _judged_by(flags: Flags, file: TableFile) -> tuple[Flags, list[str]]:
    """The flags, less weights that only a background has; and the target's and roles' columns."""
    if not same_column(flags.weight or "", file.names):
        flags = replace(flags, weight=None)
    target = [find_column(flags.target, file.names, "--target")] if flags.target else []
    return flags, [*target, *roles.named(flags).values()]


def _require_suited(p: Predictor, data: Labelled | None) -> None:
    subject = Subject("model", p)
    if not subject.classes:
        require_label(p)
    try:
        if data is not None and subject.can_be_scored:
            read_loss(subject.model, None, data.y, data.weights)
    except ValueError as error:
        cause = re.sub(r"(?<![\w'])y(?![\w'])", "it", str(error))
        raise ValueError(f"--target does not suit the model: {cause}") from None


def check_ahead(given: models.Given, flags: Flags, p: Predictor) -> None:
    """Refuse what `given_model` would, from a reading of only the columns that it adds."""
    flags, also = _judged_by(flags, given.file)
    if flags.target or flags.weight or flags.group:
        only, typing = [given.inputs[0], *also], roles.typing(flags, given.known)
        table = read_table(Reading(given.file, Notes(), only=only, **typing).whole())
        if flags.target:
            _require_suited(p, screening.labelled(table, None, flags, (), Notes()))
        else:
            roles.read(table, flags)


def given_model(stated: Flags, notes: Notes) -> tuple[Brief, str]:
    """`stated` has the columns file's settings."""
    if not stated.target:
        refuse_options("without --target", **{"--by": stated.by, "--challenger": stated.challenger})
    given, data = models.Given(stated, notes), None
    file, (flags, also) = given.file, _judged_by(given.flags, given.file)
    reading = given.reading(file, *also)
    table = read_table(reading.whole(given.checked(reading)))
    asked = _asked(file, table, flags)
    if flags.target:
        data = screening.labelled(table, file, flags, given.inputs, notes)
        table, repeats, weights = data.table, data.repeats, data.weights
    else:
        weights, repeats, _ = roles.read(table, flags)
        repeats = repeats or screening.repeats_in_file(file, table)
        table = roles.without(table, flags, given.inputs)
    reference = given.reference(Sample(table, [len(table)], weights))
    p = reference.predictor
    subjects: tuple[Subject, ...] = (Subject("model", p),)
    _require_suited(p, data)
    said = read_description(flags, file.names, p.features, data and data.target.name)
    if data is not None:
        notes.add("If the model was trained on these rows, it will do worse on new ones than here.")
    assert flags.model is not None
    introduction = (
        f"The model in {flags.model.name} is explained on the {counted(len(table), 'row')} of "
        f"{flags.data.name}. {reference.sentence} Row numbers are those of the file."
    )
    if flags.challenger is not None:
        rival, own = _challenger(replace(stated, weight=flags.weight), table, notes)
        pair, table = at_one_cut_off(p, rival, notes), with_columns(table, own)
        subjects = Subject("model", pair[0]), Subject("challenger", pair[1])
        introduction += f" The challenger, in {flags.challenger.name}, is only compared with it."
    rare = rare_levels(subjects, table, repeats)
    brief = _brief(subjects, file, (table, repeats, weights), data, rare, said, flags)
    brief = replace(brief, explainer=reference.routes, made_up=reference.made_up, only_first=True)
    return _with_asked(brief, asked), introduction


def _challenger(flags: Flags, table: Table, notes: Notes) -> tuple[Predictor, Table]:
    """The second model, and its columns of the table's rows, typed as it knows them."""
    given = models.Given(replace(flags, model=flags.challenger, background=None), notes)
    reading = given.reading(given.file)
    frame = reading.whole(given.checked(reading)).loc[table.index]
    return predictor(given.model, frame, replace(given.flags, units=None)), read_table(frame)
