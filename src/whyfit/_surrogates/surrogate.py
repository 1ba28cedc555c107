"""A small, readable model of a predictor, or of the true target."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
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
from whyfit._estimates import among, random_places, read_clusters, standard_error
from whyfit._masking.background import sample_positions
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._records.provenance import Provenance
from whyfit._surrogates import rulefit
from whyfit._surrogates.result import Surrogate, evaluate
from whyfit._surrogates.rulefit import Term
from whyfit._surrogates.terms import Rule
from whyfit._surrogates.tree import Grower, fit_tree
from whyfit._table import Table, holds_classes, read_table, read_vector, warn_if_reordered

_DEFAULT_TERMS = {"tree": 8, "rules": 10, "linear": 10}
_MOST_TERMS = 200
_FEWEST_ROWS, _MOST_ROWS = 12, 40_000
_POOR_FIDELITY = 0.5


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
    random_state, model = seed(random_state), bind(p) if isinstance(p, Predictor) else None
    if model is None and y is None:
        raise TypeError(
            f"Expected a whyfit.Predictor, or a table and its target y; got {type(p).__name__} "
            "alone. Wrap a model first, as in whyfit.Predictor(model, X_train), or pass y."
        )
    table = Table(model.data, model.schema, model.index) if model else read_table(p, what="X")
    notes = model.notes if model else Notes()
    rows, clusters = _sample(table, random_state, notes)
    matrix, places = table.values[rows], random_places(clusters, random_state)
    held = places < max(2, (places.max() + 1) // 4)
    algorithm = "best-first tree" if kind == "tree" else "lasso selection"
    if model and y is None:
        refuse_options("without y, since the predictor has its own", label=label)
        target = model.predict(matrix)
        provenance = provenance_of(model, algorithm, exact=False, seed=random_state)
    else:
        warn_if_reordered(table.index, notes, y=y)
        target, label = _target(read_vector(y, len(table)), label, rows, held)
        units = None if label is None else "probability"
        provenance = Provenance(algorithm=algorithm, units=units, label=label, seed=random_state)
    gaps = tuple(np.flatnonzero(np.isnan(matrix).any(axis=0)).tolist())
    link = "identity"
    if kind != "tree" and provenance.units == "probability":
        link = "clip" if y is None else "sigmoid"

    fitted = target[~held]
    grower = Grower(table.schema.columns, matrix[~held], max(2, min(20, len(fitted) // 100)))
    if kind == "tree":
        nodes, intercept = fit_tree(grower, fitted, most), 0.0
        terms: list[Term] = [Rule.of(node.path) for node in nodes if node.is_leaf]
        weights = np.array([node.value for node in nodes if node.is_leaf])
    else:
        nodes, terms = (), rulefit.choose(kind, grower, fitted, most, gaps, random_state)
        columns = rulefit.design(terms, grower.matrix)
        weights, intercept = rulefit.weigh(columns, fitted, link == "sigmoid")
        order = np.argsort(-np.abs(weights) * columns.std(axis=0), kind="stable")
        terms, weights = [terms[at] for at in order], weights[order]

    answers = evaluate(terms, weights, intercept, link, matrix[held])
    fidelity, std_error = _r_squared(target[held], answers, clusters[held])
    if y is None and fidelity < _POOR_FIDELITY:
        notes.warn(
            f"The surrogate has an R squared of only {fidelity:z.2f} on held-out rows, so it is a "
            "poor account of the model. Raise max_terms, or try another kind."
        )
    columns = rulefit.design(terms, grower.matrix)
    coverage = np.where([isinstance(term, Rule) for term in terms], columns.mean(axis=0), 1.0)
    provenance = replace(provenance, notes=tuple(notes))
    public = (kind, weights, coverage, intercept, fidelity, std_error, provenance)
    shown = (tuple(terms), columns.std(axis=0), nodes, link, y is not None, int(held.sum()))
    return Surrogate(*public, *shown, table.schema, gaps)


def _sample(table: Table, random_state: int, notes: Notes) -> tuple[Ints, Ints]:
    """The rows to use, and their clusters: the fit must not be tested on a customer it has seen."""
    if len(table) < _FEWEST_ROWS:
        raise ValueError(
            f"A surrogate needs at least {_FEWEST_ROWS} rows, so that some can be held out; the "
            f"data have {counted(len(table), 'row')}."
        )
    if len(table) > _MOST_ROWS:
        notes.add(f"A random sample of {_MOST_ROWS:,} of the {len(table):,} rows was used.")
    rows = sample_positions(len(table), _MOST_ROWS, random_state)
    clusters = among(read_clusters(table, None, notes, "were held out together"), rows)
    return rows, np.arange(len(rows)) if clusters is None else clusters


def _target(given: Array, label: Any, rows: Ints, held: Bools) -> tuple[Floats, Any]:
    """The rows' amounts; or whether they have the label, and that label."""
    if label is None and not holds_classes(given) and len(np.unique(given)) > 1:
        if given.dtype.kind in "mM":
            raise TypeError("y holds times; convert them to numbers, such as days.")
        if not np.isfinite(given).all():
            raise ValueError("y has infinite values; drop those rows.")
        return given[rows].astype(np.float64), None
    classes = sorted(set(given.tolist()), key=str)
    if label is None and len(classes) != 2:
        cure = f"say which to predict with label=, one of {listing(classes)}"
        cure = cure if len(classes) > 2 else "there is nothing to fit"
        raise ValueError(f"y has {counted(len(classes), 'distinct value')}, so {cure}.")
    if label is not None and label not in classes:
        raise ValueError(f"y has no label {label!r}. {suggestion(label, classes)}")
    label = classes[1 if label is None else classes.index(label)]
    target = (given[rows] == label).astype(np.float64)
    if np.ptp(target[~held]) == 0:
        raise ValueError(
            f"y has too few rows with, or without, the label {label!r} to fit and test a model."
        )
    return target, label


def _r_squared(target: Floats, answers: Floats, clusters: Ints) -> tuple[float, float]:
    """With its standard error, by the delta method. A constant target is met or it is not."""
    if np.ptp(target) == 0:
        return float(np.allclose(answers, target, rtol=1e-12, atol=0)), 0.0
    errors, spreads = (target - answers) ** 2, (target - target.mean()) ** 2
    ratio = errors.mean() / spreads.mean()
    influence = (errors - ratio * spreads) / spreads.mean()
    return float(1 - ratio), float(standard_error(influence, clusters))
