"""A small, readable model of a predictor, or of the true target."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import (
    Notes,
    counted,
    listing,
    one_of,
    refuse_options,
    seed,
    suggestion,
    whole_number,
)
from whyfit._estimates import among, random_places, standard_error
from whyfit._predictor.predictor import Predictor, bind
from whyfit._records.provenance import Provenance
from whyfit._surrogates import rulefit
from whyfit._surrogates.result import Surrogate, evaluate
from whyfit._surrogates.rulefit import Term
from whyfit._surrogates.terms import Node, Rule
from whyfit._surrogates.tree import Grower, fit_tree
from whyfit._table import Schema, Table, holds_classes, read_table, read_vector, warn_if_reordered
from whyfit._table.repeats import find_repeats

_DEFAULT_TERMS = {"tree": 8, "rules": 10, "linear": 10}
_MOST_TERMS = 200
_FEWEST_ROWS, _MOST_ROWS = 12, 40_000
_POOR_FIDELITY = 0.5


class _Order(NamedTuple):
    rows: Ints
    held: int  # how many of the first are held out
    clusters: Ints | None  # of those rows, if the rows of one customer repeat


class _Task(NamedTuple):
    """The rows in random order, and what is to be fitted."""

    order: _Order
    schema: Schema
    matrix: Floats
    target: Floats
    units: str | None
    label: Any
    notes: Notes
    link: str | None = None


def surrogate(
    p: Any,
    *,
    y: Any = None,
    kind: str = "tree",
    max_terms: int | None = None,
    label: Any = None,
    random_state: int = 0,
) -> Surrogate:
    """Fit a model small enough to read, to a predictor's answers or to a true target.

    It is fitted on three quarters of the rows, and its ``fidelity`` is R squared on the rest. Rows
    of one customer stay on one side. The predictor is called once, on up to 40,000 rows.

    A surrogate describes the model only as far as its fidelity goes, and only on rows like the
    data. It may name a column that the model ignores, if that column follows one that it uses.
    Quite different surrogates can be equally faithful: try another `random_state`.

    Parameters
    ----------
    p
        A `Predictor`; or, with `y`, just a table.
    y
        The true target, one value per row of the table or of the predictor's data. Text, booleans
        and two whole numbers are classes, and the result then predicts the probability of `label`.
    kind
        ``"tree"``; ``"rules"``, a sum of rules with up to three conditions each; or ``"linear"``.
    max_terms
        The most leaves (8 by default), or rules or linear terms (10). Terms that do no more than
        noise would are left out.
    label
        The class of `y` to predict. With two classes the default is the second.

    References
    ----------
    Friedman and Popescu (2008), Predictive learning via rule ensembles.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"rooms": [1, 2, 3, 4] * 25, "town": ["Leeds"] * 60 + ["York"] * 40})
    >>> p = wf.Predictor(lambda t: 100 + 50 * ((t["rooms"] > 2) & (t["town"] == "York")), flats)
    >>> rules = wf.surrogate(p, kind="rules")
    >>> rules.terms, rules.weights.round(6), round(rules.fidelity, 6)
    (('town = York and rooms > 2',), array([50.]), 1.0)
    """
    one_of("kind", kind, _DEFAULT_TERMS)
    most = _DEFAULT_TERMS[kind] if max_terms is None else whole_number("max_terms", max_terms)
    if most > _MOST_TERMS:
        raise ValueError(f"max_terms must be at most {_MOST_TERMS}; got {most:,}.")
    chosen_seed = seed(random_state)
    task = _of_model(p, label, chosen_seed) if y is None else _of_target(p, y, label, chosen_seed)
    held = task.order.held
    matrix, target = task.matrix[held:], task.target[held:]
    gaps = tuple(np.flatnonzero(np.isnan(task.matrix).any(axis=0)).tolist())
    link = "identity"
    if kind != "tree" and task.units == "probability":
        link = "clip" if y is None else "sigmoid"

    grower = Grower(task.schema.columns, matrix, max(2, min(20, len(target) // 100)))
    nodes = fit_tree(grower, target, most) if kind == "tree" else ()
    terms = _terms(kind, nodes, grower, target, most, gaps, chosen_seed)
    columns = rulefit.design(terms, grower.matrix)
    if kind == "tree":
        weights, intercept = np.array([node.value for node in nodes if node.is_leaf]), 0.0
        order = np.arange(len(terms))
    else:
        weights, intercept = rulefit.weigh(columns, target, link == "sigmoid")
        order = np.argsort(-np.abs(weights) * columns.std(axis=0), kind="stable")
    terms, weights, columns = [terms[at] for at in order], weights[order], columns[:, order]

    answers = evaluate(terms, weights, intercept, link, task.matrix[:held])
    fidelity, std_error = _r_squared(task.target[:held], answers, task.order.clusters)
    if y is None and fidelity < _POOR_FIDELITY:
        task.notes.warn(
            f"The surrogate has an R squared of only {fidelity:z.2f} on held-out rows, so it is a "
            "poor account of the model. Raise max_terms, or try another kind."
        )
    provenance = Provenance(
        algorithm="best-first tree" if kind == "tree" else "lasso selection",
        units=task.units,
        label=task.label,
        evaluations=len(task.target) if y is None else 0,
        seed=chosen_seed,
        notes=tuple(task.notes),
        link=task.link,
    )
    is_rule = np.array([isinstance(term, Rule) for term in terms], bool)
    coverage = np.where(is_rule, columns.mean(axis=0), 1.0)
    public = (kind, weights, coverage, intercept, fidelity, std_error, provenance)
    return Surrogate(
        *public,
        tuple(terms),
        columns.std(axis=0),
        nodes,
        link,
        y is not None,
        held,
        task.schema,
        gaps,
    )


def _terms(
    kind: str,
    nodes: tuple[Node, ...],
    grower: Grower,
    target: Floats,
    most: int,
    gaps: tuple[int, ...],
    random_state: int,
) -> list[Term]:
    if kind == "tree":
        return [Rule.of(node.path) for node in nodes if node.is_leaf]
    select = partial(rulefit.select, matrix=grower.matrix, target=target, most=most)
    if kind == "linear":
        return select(rulefit.candidate_slopes(grower), scaled=True)
    rules = select(rulefit.candidate_rules(grower, target, gaps, random_state), scaled=False)
    # Shortening can leave two rules alike.
    return select(rulefit.shortened(rules, grower.matrix, target), scaled=False)


def _shuffled(table: Table, random_state: int, notes: Notes) -> _Order:
    """A customer's rows stay on one side, or the fit would be tested on rows that it has seen."""
    rows, generator = len(table), np.random.default_rng(random_state)
    if rows < _FEWEST_ROWS:
        raise ValueError(
            f"A surrogate needs at least {_FEWEST_ROWS} rows, so that some can be held out; the "
            f"data have {counted(rows, 'row')}."
        )
    if rows > _MOST_ROWS:
        notes.add(f"A random sample of {_MOST_ROWS:,} of the {rows:,} rows was used.")
    order = generator.permutation(rows)[:_MOST_ROWS]
    if (repeats := find_repeats(table)) is None:
        return _Order(order, len(order) // 4, None)
    notes.add(f"{repeats.words} were held out together.")
    clusters = among(random_places(repeats.groups, generator), order)
    assert clusters is not None
    held = clusters < max(2, (int(clusters.max()) + 1) // 4)
    return _Order(np.append(order[held], order[~held]), int(held.sum()), clusters[held])


def _of_model(p: Any, label: Any, random_state: int) -> _Task:
    if not isinstance(p, Predictor):
        raise TypeError(
            f"Expected a whyfit.Predictor, or a table and its target y; got {type(p).__name__} "
            "alone. Wrap a model first, as in whyfit.Predictor(model, X_train), or pass y."
        )
    refuse_options("without y, since the predictor has its own", label=label)
    model = bind(p)
    order = _shuffled(Table(model.data, model.schema), random_state, model.notes)
    matrix, meaning = model.data[order.rows], (model.units, model.label)
    return _Task(
        order, model.schema, matrix, model.predict(matrix), *meaning, model.notes, model.link_name
    )


def _of_target(source: Any, y: Any, label: Any, random_state: int) -> _Task:
    if isinstance(source, Predictor):
        model = bind(source)
        schema, matrix, index = model.schema, model.data, model.index
    else:
        table = read_table(source, what="X")
        schema, matrix, index = table.schema, table.values, table.index
    notes, given = Notes(), read_vector(y, len(matrix))
    warn_if_reordered(index, notes, y=y)
    order = _shuffled(Table(matrix, schema), random_state, notes)
    rows = order.rows
    if label is None and not holds_classes(given) and len(np.unique(given)) > 1:
        if given.dtype.kind in "mM":
            raise TypeError("y holds times; convert them to numbers, such as days.")
        if not np.isfinite(given).all():
            raise ValueError("y has infinite values; drop those rows.")
        return _Task(order, schema, matrix[rows], given[rows].astype(np.float64), None, None, notes)
    classes = sorted(set(given.tolist()), key=str)
    if label is None and len(classes) != 2:
        cure = f"say which to predict with label=, one of {listing(classes)}"
        cure = cure if len(classes) > 2 else "there is nothing to fit"
        raise ValueError(f"y has {counted(len(classes), 'distinct value')}, so {cure}.")
    if label is not None and label not in classes:
        raise ValueError(f"y has no label {label!r}. {suggestion(label, classes)}")
    label = classes[1 if label is None else classes.index(label)]
    target = (given[rows] == label).astype(np.float64)
    if np.ptp(target[order.held :]) == 0:
        raise ValueError(
            f"y has too few rows with, or without, the label {label!r} to fit and test a model."
        )
    return _Task(order, schema, matrix[rows], target, "probability", label, notes)


def _r_squared(target: Floats, answers: Floats, clusters: Ints | None) -> tuple[float, float]:
    """With its standard error, by the delta method. A constant target is met or it is not."""
    if np.ptp(target) == 0:
        return float(np.allclose(answers, target, rtol=1e-12, atol=0)), 0.0
    errors, spreads = (target - answers) ** 2, (target - target.mean()) ** 2
    ratio = errors.mean() / spreads.mean()
    influence = (errors - ratio * spreads) / spreads.mean()
    return float(1 - ratio), float(standard_error(influence, clusters))
