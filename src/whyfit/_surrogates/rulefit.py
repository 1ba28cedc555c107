"""RuleFit: candidate rules or slopes, the choice of a few by the lasso, and their weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._estimates import std_of, unit_of
from whyfit._parallel import spans, track
from whyfit._results.conditions import Condition
from whyfit._solver.design import design_of
from whyfit._solver.family import log_loss
from whyfit._solver.least_squares.active_set import gram_path
from whyfit._solver.least_squares.ridge import ridge
from whyfit._solver.path import Solver
from whyfit._solver.penalty import Penalty
from whyfit._surrogates.terms import Rule, Slope
from whyfit._surrogates.tree import Grower, frequent_levels
from whyfit._table import Column

Term = Rule | Slope

_TREES, _LEARNING_RATE, _MOST_LEAVES, _MOST_CONDITIONS = 100, 0.1, 6, 3
_ROWS_PER_TREE = 2500
# Each further condition makes a rule this much dearer to the lasso.
_COST_OF_CONDITION = 0.1
_MOST_CANDIDATES = 1000
_ROWS_PER_BLOCK = 2048
_SHORTLIST_FACTOR = 4
_LOGISTIC_PENALTY, _TOLERANCE, _NEWTON_STEPS = 0.1, 1e-10, 100


def choose(
    kind: str, grower: Grower, target: Floats, most: int, gaps: tuple[int, ...], seed: int
) -> list[Term]:
    """At most `most` rules, or if `kind` is ``"linear"``, slopes and levels."""
    pick = partial(select, grower=grower, target=target, most=most, scaled=kind == "linear")
    if kind == "linear":
        return pick(candidate_slopes(grower))
    rules = pick(candidate_rules(grower, target, gaps, seed))
    return pick(shortened(rules, grower, target))  # which can leave two rules alike


def candidate_rules(grower: Grower, target: Floats, gaps: tuple[int, ...], seed: int) -> list[Term]:
    """The nodes of small boosted trees (Friedman and Popescu, 2008)."""
    generator, residual = np.random.default_rng(seed), target - grower.mean(target)
    size = min(_ROWS_PER_TREE, max(len(target) // 2, min(len(target), 100)))
    rules: dict[frozenset[Condition], Term] = {}
    for tree in track(range(_TREES), "Growing rules"):
        # The first tree sees every row, so that a sharp step in the target gets its exact cut.
        rows = np.sort(generator.permutation(len(target))[: size if tree else None])
        leaves = int(generator.integers(2, _MOST_LEAVES + 1)) if tree else 2**_MOST_CONDITIONS
        step, half = np.zeros(len(target)), grower.weights[rows].sum() / 2
        for branch in grower.grow(residual, rows, leaves, _MOST_CONDITIONS).preorder()[1:]:
            rule = Rule.of(
                c if c.position in gaps else replace(c, missing=False) for c in branch.path
            )
            # Of a condition and its opposite, the one that singles rows out reads better.
            if len(branch.path) > 1 or grower.weights[branch.rows].sum() <= half:
                rules.setdefault(frozenset(rule.conditions), rule)
            if not branch.children:
                step += grower.mean(residual, branch.rows) * rule.at(grower.matrix)
        residual -= _LEARNING_RATE * step
    return list(rules.values())


def candidate_slopes(grower: Grower) -> list[Term]:
    """Each number, each level that is not rare, and whether each column is missing."""
    terms: list[Term] = []
    for at, (column, cells) in enumerate(zip(grower.columns, grower.matrix.T, strict=True)):
        present, marked = cells[~np.isnan(cells)], []
        if column.is_categorical:
            marked = frequent_levels(column, cells, grower.smallest).tolist()
            if len(marked) == 2 and np.isin(cells, marked).all():
                marked = marked[1:]
        elif len(present) and np.isfinite(present).all():
            origin = float(present.min()) if column.kind == "date" else 0.0
            mean = grower.mean(cells, np.flatnonzero(~np.isnan(cells)))
            terms.append(Slope(column, at, origin, _readable(column, mean)))
        if len(cells) - len(present) >= grower.smallest:
            marked.append(math.nan)
        terms += [Rule((Condition.equal_to(column, at, cell),)) for cell in marked]
    return terms


def _readable(column: Column, cell: float) -> float:
    """A near value that prints in full."""
    if column.is_temporal:
        return float(column.snap(np.array(cell)))
    return float(round(cell)) if abs(cell) >= 1000 else float(f"{cell:.4g}")


def design(terms: Sequence[Term], matrix: Floats) -> Floats:
    """``[rows, terms]``: each term's value."""
    return np.array([term.at(matrix) for term in terms]).reshape(len(terms), len(matrix)).T


def select(
    terms: list[Term], grower: Grower, target: Floats, most: int, scaled: bool
) -> list[Term]:
    """At most `most` terms: the lasso makes a shortlist, and least squares thins it.

    Without `scaled`, a rule for few rows is dearer than one for many.
    """
    matrix, shares = grower.matrix, grower.weights / len(target)
    centred = target - grower.mean(target)
    means, spreads, moments = np.zeros((3, len(terms)))
    for at, term in enumerate(terms):
        cells = term.at(matrix)
        means[at] = shares @ cells
        if size := np.ptp(cells):
            unit = unit_of(float(size))  # so that the squares of a column stay in range
            weighted = shares * (cells := (cells - means[at]) / unit)
            spreads[at], moments[at] = unit * math.sqrt(weighted @ cells), weighted @ centred * unit
    # Screen by correlation with the target, so that the Gram matrix stays small.
    varied = np.flatnonzero(spreads > 0)
    kept = np.sort(
        varied[np.argsort(-np.abs(moments[varied]) / spreads[varied])][:_MOST_CANDIDATES]
    )
    if np.ptp(target) == 0 or not moments[kept].any():
        return []
    terms = [terms[at] for at in kept]
    lengths = np.array([len(term.positions) for term in terms])
    units = spreads[kept] if scaled else 1 + _COST_OF_CONDITION * (lengths - 1)
    gram = np.zeros((len(terms), len(terms)))
    for rows in spans(len(target), _ROWS_PER_BLOCK):
        block = (design(terms, matrix[rows]) - means[kept]) / units
        block *= np.sqrt(shares[rows, None])
        gram += block.T @ block
    moment = moments[kept] / units / math.sqrt(shares @ centred**2)

    # Follow the lasso path until it holds several times the terms that are wanted.
    alphas = np.abs(moment).max() * np.geomspace(1, 1e-4, 60)
    used = gram_path(gram, moment, 1.0, alphas).coefs != 0
    enough = np.flatnonzero(used.sum(axis=1) >= _SHORTLIST_FACTOR * most)
    shortlist = np.flatnonzero(used[enough[0] if len(enough) else -1])
    price = 2 * math.log(len(terms) + 1) * grower.design_effect
    return [terms[at] for at in _thinned(gram, moment, shortlist, most, len(target), price)]


def _thinned(gram: Floats, moment: Floats, kept: Ints, most: int, rows: int, price: float) -> Ints:
    """Backward elimination: drop the least useful term while there are too many, or it is noise.

    A term must explain `price` times the residual variance per row, as in the risk inflation
    criterion (Foster and George, 1994).
    """
    while len(kept):
        block = gram[np.ix_(kept, kept)]
        inverse = np.linalg.inv(block + 1e-11 * np.diag(np.diag(block)))
        weights = inverse @ moment[kept]
        # What the squared error would rise by without each term.
        losses = weights**2 / np.diag(inverse)
        noise = max(price * (1 - weights @ moment[kept]) / max(1, rows - 1 - len(kept)), 1e-9)
        if len(kept) <= min(most, rows - 2) and losses.min() > noise:
            break
        kept = np.delete(kept, losses.argmin())
    return kept


def shortened(rules: list[Term], grower: Grower, target: Floats) -> list[Term]:
    """The rules without the conditions that improve the fit no more than noise would."""
    columns, root = design(rules, grower.matrix), np.sqrt(grower.weights)
    weights, intercept = weigh(columns, target, grower.weights, logistic=False)
    # Every vector is scaled by the root of the rows' weights, so plain squares are weighted ones.
    residual = root * (target - intercept - columns @ weights)
    noise = 2 * math.log(grower.matrix.size) * np.mean(residual**2) * grower.design_effect

    def centred(cells: Floats) -> Floats:
        return np.asarray(root * (cells - grower.mean(cells)))

    def left_by(rule: Rule, owed: Floats) -> Floats:
        cells = centred(rule.at(grower.matrix))
        return np.asarray(owed - cells * (cells @ owed) / max(float(cells @ cells), 1e-300))

    kept: list[Term] = []
    for rule, weight, cells in zip(rules, weights, columns.T, strict=True):
        assert isinstance(rule, Rule)
        owed = residual + weight * centred(cells)
        while (count := len(rule.conditions)) > 1:
            choices = [Rule(fewer) for fewer in combinations(rule.conditions, count - 1)]
            errors = [np.sum(left_by(choice, owed) ** 2) for choice in choices]
            if min(errors) > residual @ residual + noise:
                break
            rule = choices[int(np.argmin(errors))]
            residual = left_by(rule, owed)
        kept.append(rule)
    return kept


def weigh(
    columns: Floats, target: Floats, sample_weight: Floats, logistic: bool
) -> tuple[Floats, float]:
    """The weights and intercept, by least squares or for a class by logistic regression."""
    shares = sample_weight / sample_weight.sum()
    if columns.shape[1] == 0:
        mean = target[0] + shares @ (target - target[0])
        return np.zeros(0), float(special.logit(mean) if logistic else mean)
    means, spreads = shares @ columns, std_of(columns, weights=shares)
    standard = (columns - means) / spreads
    weights, intercept = (
        _logistic(standard, target, shares)
        if logistic
        else ridge(standard, target, 0.0, weights=shares)
    )
    return weights / spreads, float(intercept - means @ (weights / spreads))


def _logistic(columns: Floats, target: Floats, shares: Floats) -> tuple[Floats, float]:
    """The slight ridge penalty keeps weights finite if a term separates the classes."""
    rows, width = columns.shape
    matrix = design_of(np.ascontiguousarray(columns), np.arange(rows), np.zeros(width))
    penalty = Penalty.of(np.ones(width)).after_intercepts(1, fitted=True)
    solver = Solver(matrix, log_loss(target, shares, 2), penalty, _TOLERANCE, _NEWTON_STEPS)
    coefs = solver.finish(_LOGISTIC_PENALTY / rows, 0.0).coefs[:, 0]
    return coefs[1:], float(coefs[0])
