"""A model small enough to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._checks import Notes, counted, listing, one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, record, require, require_positions
from whyfit._records.result import Result, show_factor
from whyfit._results.conditions import Condition, require_column, trimming
from whyfit._surrogates.terms import Node, Rule, Slope, condition_text
from whyfit._table import Schema, conform, make_frame, show_number

_LINES_PRINTED, _LINES_DRAWN = 20, 31


def evaluate(
    terms: Sequence[Rule | Slope], weights: Floats, intercept: float, link: str, matrix: Floats
) -> Floats:
    total = np.full(len(matrix), intercept, np.float64)
    for term, weight in zip(terms, weights, strict=True):
        total += weight * term.at(matrix)
    if link == "sigmoid":
        return np.asarray(special.expit(total))
    return np.clip(total, 0, 1) if link == "clip" else total


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate(Result):
    """A small tree, rule model or linear model, fitted to a model's predictions or to a target.

    It adds to `intercept` each term's weight times the term: 1 or 0 for a rule or a leaf, and the
    column's own value for a slope. Rules or a linear model of a class add up to its log-odds.
    For a predictor with an exposure the sum is for one unit of it, and `predict` scales it.

    Attributes
    ----------
    kind
        ``"tree"``, ``"rules"`` or ``"linear"``.
    terms, weights, coverage
        Each term in words, its weight, and the weighted share of the fitting rows that it applies
        to. A tree's terms are its leaves, their weights are its predictions, its intercept 0.
    fidelity, std_error
        R squared on rows that were held out from the fit, and its standard error.
    """

    kind: str
    weights: Floats
    coverage: Floats
    intercept: float
    fidelity: float
    std_error: float
    provenance: Provenance
    _terms: tuple[Rule | Slope, ...]
    _spreads: Floats  # each term's standard deviation
    _nodes: tuple[Node, ...]
    _link: str  # "identity", "sigmoid" or "clip"
    _of_target: bool
    _held_out: int
    _schema: Schema
    _gaps: tuple[int, ...]  # the columns that had missing values
    _exposure: int | None = None  # the column that the sum is per unit of

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(" ".join(term.clauses(self._gaps)) for term in self._terms)

    def predict(self, X: Any) -> Floats:
        """One number for each row: in the predictor's units, or the target or its probability."""
        notes = Notes()
        matrix = conform(X, self._schema, notes, exact=False).values
        used = sorted({at for term in self._terms for at in term.positions} - set(self._gaps))
        new = [self._schema.names[at] for at in used if np.isnan(matrix[:, at]).any()]
        if new:
            treatment = {
                "tree": "They follow the larger branch",
                "rules": "They meet no condition",
                "linear": "They count as a number's mean, and as none of a category's levels",
            }
            notes.warn(
                f"X has missing values in {listing(new)}, where the surrogate was fitted on none. "
                f"{treatment[self.kind]}."
            )
        answers = evaluate(self._terms, self.weights, self.intercept, self._link, matrix)
        if self._exposure is None:
            return answers
        amounts, name = matrix[:, self._exposure], self._schema.names[self._exposure]
        if not (np.isfinite(amounts) & (amounts > 0)).all():
            raise ValueError(
                f"The exposure {name!r} must be above 0 in every row of X; drop the others."
            )
        return answers + np.log(amounts) if self.provenance.in_factors else answers * amounts

    def to_frame(self) -> Any:
        """One row per term: its words, weight and coverage. An intercept comes first."""
        lead = int(self.kind != "tree")
        return make_frame(
            {
                "term": ["intercept"] * lead + list(self.terms),
                "weight": np.append([self.intercept] * lead, self.weights),
                "coverage": np.append([1.0] * lead, self.coverage),
            }
        )

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """`kind` is ``"bar"``, for the weights, or ``"tree"``, which is a tree's default."""
        from whyfit._surrogates import plot as surrogates

        kinds = ("tree", "bar") if self.kind == "tree" else ("bar",)
        chosen = one_of("kind", kinds[0] if kind is None else kind, kinds)
        title = f"{self._name()}: held-out R² {self.fidelity:z.3f}"
        factors = self.provenance.in_factors
        show = show_factor if factors else show_number
        if chosen == "tree":
            depths = np.array([len(node.path) for node in self._nodes])
            deepest = np.flatnonzero(np.bincount(depths).cumsum() <= _LINES_DRAWN)[-1]
            nodes = [node for node in self._nodes if len(node.path) <= deepest]
            lines = [
                surrogates.Line(
                    len(node.path),
                    self._node_text(node),
                    f"{show(node.value)}  ({node.coverage:.0%})",
                    node.value,
                    node.is_leaf,
                )
                for node in nodes
            ]
            title += f", top {deepest} levels" if deepest < depths.max() else ""
            return surrogates.outline(lines, f"{self._amount()} (share)", title, ax)
        is_slope = np.array([isinstance(term, Slope) for term in self._terms], bool)
        labels = [
            [*term.clauses(self._gaps)[:1], "(per standard deviation)"]
            if slope
            else term.clauses(self._gaps)
            for term, slope in zip(self._terms, is_slope, strict=True)
        ]
        sizes = self.weights * np.where(is_slope, self._spreads, 1)
        if self.kind == "tree":
            sizes = np.exp(sizes) if factors else sizes
            return surrogates.term_bars(labels, sizes, self._amount(), title, ax)
        axis = self.provenance.effect_on if factors else f"added to {self._scale()}"
        return surrogates.term_bars(labels, sizes, axis, title, ax, signed=True, factors=factors)

    def _conditions(self) -> list[Condition]:
        rules = [term.conditions for term in self._terms if isinstance(term, Rule)]
        return list(chain(*rules, *(node.path for node in self._nodes)))

    def _trimmed(self) -> dict[str, Any]:
        schema, moved = trimming(self._schema, self._conditions())
        terms = tuple(
            Rule(moved(term.conditions))
            if isinstance(term, Rule)
            else replace(term, column=schema.columns[term.position])
            for term in self._terms
        )
        nodes = tuple(replace(node, path=moved(node.path)) for node in self._nodes)
        return {"_schema": schema, "_terms": terms, "_nodes": nodes}

    def _name(self) -> str:
        name = {"tree": "tree", "rules": "rule model", "linear": "linear model"}[self.kind]
        return name.capitalize() if self._of_target else f"Surrogate {name}"

    def _quantity(self) -> str:
        if self.provenance.is_of_decisions:
            return f"decision ({self.provenance.decision})"
        per = "" if self._exposure is None else f" per unit of {self._schema.names[self._exposure]}"
        return (self.provenance.quantity or "target") + per

    def _amount(self) -> str:
        """Like `_scale`, but under a log link what the weights are the logarithms of."""
        return self._scale().removeprefix("log of the " * self.provenance.in_factors)

    def _scale(self) -> str:
        """What the weights are in."""
        words = self._quantity()
        return words.replace("probability", "log-odds", 1) if self._link == "sigmoid" else words

    def _node_text(self, node: Node) -> str:
        return condition_text(node.path[-1], self._gaps) if node.path else "all rows"

    def _heading(self) -> str:
        fit = f"R² {self.fidelity:z.3f} ± {self.std_error:.3f}"
        held = counted(self._held_out, "held-out row")
        limits = ", cut off at 0 and 1" if self._link == "clip" else ""
        return f"{self._name()} of the {self._quantity()}{limits}: {fit} on {held}"

    def _overview(self) -> Mapping[str, Any]:
        factors = self.provenance.in_factors
        if self.kind == "tree" and len(self._nodes) <= _LINES_PRINTED:
            values = np.array([node.value for node in self._nodes])
            return {
                # Dots keep the indent in HTML, where spaces would collapse.
                "rows": [". " * len(node.path) + self._node_text(node) for node in self._nodes],
                self._amount(): np.exp(values) if factors else values,
                "coverage": [f"{node.coverage:.1%}" for node in self._nodes],
                "": ["leaf" if node.is_leaf else "" for node in self._nodes],
            }
        frame = self.to_frame()
        return {
            f"weight, in {self._scale()}": frame["weight"],
            **({"factor": np.exp(frame["weight"])} if factors else {}),
            "coverage": [f"{share:.1%}" for share in frame["coverage"]],
            "term": frame["term"],  # last, since a rule can be long
        }


def _check(model: Surrogate) -> None:
    require(np.isfinite([*model.weights, model.intercept]).all(), "a weight is no number")
    require_positions(model._gaps, len(model._schema), "_gaps")
    require_positions([model._exposure or 0], len(model._schema), "_exposure")
    if model.kind == "tree":
        leaves = sum(node.is_leaf for node in model._nodes)
        rooted = model._nodes and not model._nodes[0].path
        require(rooted and leaves == len(model._terms), "its nodes are not its tree's")
    parts: list[Condition | Slope] = [term for term in model._terms if isinstance(term, Slope)]
    for part in parts + model._conditions():
        require_column(model._schema, part.column, part.position)


record(
    Surrogate,
    "Surrogate",
    check=_check,
    kind=Literal["tree", "rules", "linear"],
    weights=Key(Floats, "terms"),
    coverage=Key(Floats, "terms"),
    intercept=float,
    fidelity=float,
    std_error=float,
    provenance=Provenance,
    _terms=Key(tuple[Rule | Slope, ...], "terms"),
    _spreads=Key(Floats, "terms"),
    _nodes=tuple[Node, ...],
    _link=Literal["identity", "sigmoid", "clip"],
    _of_target=bool,
    _held_out=int,
    _schema=Schema,
    _gaps=tuple[int, ...],
    _exposure=int | None,
)
