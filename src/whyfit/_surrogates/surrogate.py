"""A small, readable model of a predictor, or of the true target."""

from dataclasses import replace
from typing import Any, NamedTuple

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
from whyfit._estimates import (
    among,
    random_places,
    read_clusters,
    share_of,
    standard_error,
    std_of,
    unit_of,
)
from whyfit._masking.background import sample_positions
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._records.provenance import Provenance
from whyfit._surrogates import rulefit
from whyfit._surrogates.result import Surrogate, evaluate
from whyfit._surrogates.rulefit import Term
from whyfit._surrogates.terms import Rule
from whyfit._surrogates.tree import Grower, fit_tree
from whyfit._table import (
    Table,
    holds_classes,
    read_table,
    read_vector,
    read_weights,
    warn_if_reordered,
)

_DEFAULT_TERMS = {"tree": 8, "rules": 10, "linear": 10}
_MOST_TERMS = 200
_FEWEST_ROWS, _MOST_ROWS = 12, 40_000
_FEWEST_GROUPS = 4
_POOR_FIDELITY = 0.5


class _Rows(NamedTuple):
    table: Table
    y: Array | None
    weights: Floats
    clusters: Ints
    held: Bools  # out of the fit


def surrogate(
    p: Any,
    *,
    y: Any = None,
    kind: str = "tree",
    max_terms: int | None = None,
    label: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Surrogate:
    """Fit a model small enough to read, to a predictor's answers or to a true target.

    It is fitted on three quarters of the rows, and its ``fidelity`` is R squared on the rest. Rows
    of one customer stay on one side. The predictor is called once, on up to 40,000 rows. With an
    exposure, the fit and its fidelity are of the rate, and rows count by their exposure.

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
    sample_weight
        A weight for each row, in the fit, the coverage and the fidelity; by default the
        predictor's.
    cv_groups
        A label for each row. Rows with one label are held out together, and count as one in the
        fidelity's error. By default, a customer's rows are found in the table.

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
    notes = model.notes if model else Notes()
    rows = _read_rows(model or p, y, sample_weight, cv_groups, random_state, notes)
    matrix, held, exposure = rows.table.values, rows.held, model.exposure if model else None
    algorithm = "best-first tree" if kind == "tree" else "lasso selection"
    if model and rows.y is None:
        refuse_options("without y, since the predictor has its own", label=label)
        target = model.predict(matrix)
        made = provenance_of(model, algorithm, exact=False, seed=random_state)
    else:
        target, label = _target(rows, label, is_count=exposure is not None)
        units = None if label is None else "probability"
        made = Provenance(algorithm=algorithm, units=units, label=label, seed=random_state)
    is_chance = (made.units == "probability" and not made.difference) or made.is_of_decisions
    link = "identity" if kind == "tree" or not is_chance else "clip" if y is None else "sigmoid"
    exposure = None if is_chance else exposure
    if model and exposure is not None:
        rows, target = _as_rates(model, rows, target, made.in_factors)
    gaps = tuple(np.flatnonzero(np.isnan(matrix).any(axis=0)).tolist())
    smallest = max(2, min(20, int((~held).sum()) // 100))
    grower = Grower(rows.table.schema.columns, matrix[~held], rows.weights[~held], smallest)
    fit = _fit(kind, grower, target[~held], most, link, gaps, random_state)
    answers = evaluate(fit["_terms"], fit["weights"], fit["intercept"], link, matrix[held])
    fidelity, std_error = _r_squared(target[held], answers, rows.weights[held], rows.clusters[held])
    if made.threshold_in_units is not None and exposure is None:
        _note_agreement(made, target[held], answers, rows, notes)
    if y is None and fidelity < _POOR_FIDELITY:
        notes.warn(
            f"The surrogate has an R squared of only {fidelity:z.2f} on held-out rows, so it is a "
            "poor account of the model. Raise max_terms, or try another kind."
        )
    return Surrogate(
        kind=kind,
        fidelity=fidelity,
        std_error=std_error,
        provenance=replace(made, notes=tuple(notes)),
        _link=link,
        _of_target=y is not None,
        _held_out=int(held.sum()),
        _schema=rows.table.schema,
        _gaps=gaps,
        _exposure=exposure,
        **fit,
    )


def _as_rates(
    model: BoundModel, rows: _Rows, target: Floats, in_logs: bool
) -> tuple[_Rows, Floats]:
    """The target for one unit of exposure, and the rows weighted by theirs."""
    amounts = rows.table.values[:, model.exposure].copy()
    if model.exposure not in model.features:
        # The rate ignores it, so it could only stand in for other columns.
        rows.table.values[:, model.exposure] = 1.0
    rates = target - np.log(amounts) if in_logs else target / amounts
    return rows._replace(weights=rows.weights * amounts), rates


def _read_rows(
    source: Any, y: Any, sample_weight: Any, cv_groups: Any, random_state: int, notes: Notes
) -> _Rows:
    """The rows that have weight, or a sample of them. A customer's are all held out, or none."""
    model = source if isinstance(source, BoundModel) else None
    table = Table(model.data, model.schema, model.index) if model else read_table(source, what="X")
    warn_if_reordered(table.index, notes, y=y, sample_weight=sample_weight, cv_groups=cv_groups)
    # The user's vectors also cover the rows that the predictor dropped for having no weight.
    kept = np.ones(len(table), bool) if model is None or model.kept is None else model.kept
    weights = read_weights(sample_weight, len(kept))
    weights = weights[kept] if weights is not None else model.weights if model else None
    rows = np.arange(len(table)) if weights is None else np.flatnonzero(weights)
    if len(rows) < _FEWEST_ROWS:
        raise ValueError(
            f"A surrogate needs at least {_FEWEST_ROWS} rows, so that some can be held out; the "
            f"data have {counted(len(rows), 'row')}{'' if weights is None else ' with any weight'}."
        )
    if len(rows) > _MOST_ROWS:
        notes.add(f"A random sample of {_MOST_ROWS:,} of the {len(rows):,} rows was used.")
        drawn = sample_positions(len(table), _MOST_ROWS, random_state, weights)
        rows, times = np.unique(drawn, return_counts=True)
        shares = times / times.max()
    else:
        shares = np.ones(len(rows)) if weights is None else weights[rows] / weights.max()
    labels = None if cv_groups is None else read_vector(cv_groups, len(kept), "cv_groups")[kept]
    clusters = among(read_clusters(table, labels, notes, "were held out together"), rows)
    clusters = np.arange(len(rows)) if clusters is None else clusters
    if clusters.max() + 1 < _FEWEST_GROUPS:
        raise ValueError(
            f"A surrogate needs at least {_FEWEST_GROUPS} groups of rows, so that two can be held "
            f"out; there are {clusters.max() + 1}. Pass finer cv_groups."
        )
    held = random_places(clusters, random_state) < max(2, (clusters.max() + 1) // 4)
    given = None if y is None else read_vector(y, len(kept))[kept][rows]
    return _Rows(Table(table.values[rows], table.schema), given, shares, clusters, held)


def _fit(
    kind: str,
    grower: Grower,
    target: Floats,
    most: int,
    link: str,
    gaps: tuple[int, ...],
    random_state: int,
) -> dict[str, Any]:
    """The fields of a `Surrogate` that the fitting rows decide."""
    unit = float(unit_of(target))  # so that squares stay in range; it is 1 for a class
    target = target / unit
    nodes = fit_tree(grower, target, most) if kind == "tree" else ()
    terms: list[Term] = [Rule.of(node.path) for node in nodes if node.is_leaf]
    terms = terms or rulefit.choose(kind, grower, target, most, gaps, random_state)
    columns = rulefit.design(terms, grower.matrix)
    spreads, order = std_of(columns, weights=grower.weights), np.arange(len(terms))
    if nodes:
        weights, intercept = np.array([node.value for node in nodes if node.is_leaf]), 0.0
    else:
        weights, intercept = rulefit.weigh(columns, target, grower.weights, link == "sigmoid")
        order = np.argsort(-np.abs(weights) * spreads, kind="stable")
    coverage = [
        grower.mean(cells) if isinstance(term, Rule) else 1.0
        for term, cells in zip(terms, columns.T, strict=True)
    ]
    return {
        "weights": unit * weights[order],
        "coverage": np.array(coverage)[order],
        "intercept": unit * intercept,
        "_terms": tuple(terms[at] for at in order),
        "_spreads": spreads[order],
        "_nodes": tuple(replace(node, value=unit * node.value) for node in nodes),
    }


def _target(rows: _Rows, label: Any, is_count: bool) -> tuple[Floats, Any]:
    """The rows' amounts; or whether they have the label, and that label."""
    given = rows.y
    assert given is not None
    is_amount = (is_count and given.dtype.kind in "iuf") or not holds_classes(given)
    if label is None and is_amount and len(np.unique(given)) > 1:
        if given.dtype.kind in "mM":
            raise TypeError("y holds times; convert them to numbers, such as days.")
        if not np.isfinite(given).all():
            raise ValueError("y has infinite values; drop those rows.")
        return given.astype(np.float64), None
    classes = sorted(set(given.tolist()), key=str)
    if label is None and len(classes) != 2:
        cure = f"say which to predict with label=, one of {listing(classes)}"
        cure = cure if len(classes) > 2 else "there is nothing to fit"
        raise ValueError(f"y has {counted(len(classes), 'distinct value')}, so {cure}.")
    if label is not None and label not in classes:
        raise ValueError(f"y has no label {label!r}. {suggestion(label, classes)}")
    label = classes[1 if label is None else classes.index(label)]
    target = (given == label).astype(np.float64)
    if np.ptp(target[~rows.held]) == 0:
        raise ValueError(
            f"y has too few rows with, or without, the label {label!r} to fit and test a model."
        )
    return target, label


def _r_squared(
    target: Floats, answers: Floats, weights: Floats, clusters: Ints
) -> tuple[float, float]:
    """With its standard error, by the delta method. A constant target is met or it is not."""
    if np.ptp(target) == 0:
        return float(np.allclose(answers, target, rtol=1e-12, atol=0)), 0.0
    shares, unit = weights / weights.sum(), unit_of(target)
    target, answers = target / unit, answers / unit
    errors, spreads = (target - answers) ** 2, (target - shares @ target) ** 2
    ratio = shares @ errors / (shares @ spreads)
    influence = (errors - ratio * spreads) / (shares @ spreads)
    return float(1 - ratio), float(standard_error(influence, clusters, weights=weights))


def _note_agreement(
    made: Provenance, target: Floats, answers: Floats, rows: _Rows, notes: Notes
) -> None:
    """A close fit to the scores may still put many rows on the wrong side of the threshold."""
    assert made.threshold_in_units is not None
    agree = (target > made.threshold_in_units) == (answers > made.threshold_in_units)
    share = share_of(agree, rows.weights[rows.held], rows.clusters[rows.held])
    notes.add(
        f"It makes the model's decision ({made.decision}) for {share.value:.1%} of the held-out "
        f"rows (95% interval {share.low:.1%} to {share.high:.1%})."
    )
