"""The terms by name: the table that ranks them, and the one that a user asks for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.record import AdditiveFit, AdditiveTerm
from whyfit._checks import listing, suggestion
from whyfit._linear.table.summary import INTERCEPT
from whyfit._table import make_frame


class Side(NamedTuple):
    """What a term can depend on: a column, or one cycle of its dates."""

    position: int
    cycle: str | None = None

    def name(self, fit: AdditiveFit) -> str:
        column = fit.schema.names[self.position]
        return column if self.cycle is None else f"{column} ({self.cycle})"


def sides_of(fit: AdditiveFit, term: AdditiveTerm) -> tuple[Side, ...]:
    axes = (fit.axes[at] for at in term.axes)
    return tuple(
        Side(axis.position) if axis.factor is None else factor_side(fit, axis.factor)
        for axis in axes
    )


def factor_side(fit: AdditiveFit, at: int) -> Side:
    factor = fit.encoding.factors[at]
    return Side(factor.position, None if factor.part == "level" else factor.part)


def name_of(fit: AdditiveFit, sides: Iterable[Side]) -> str:
    return " × ".join(side.name(fit) for side in sides)


def _every_side(fit: AdditiveFit) -> list[Side]:
    columns = [Side(at) for at in range(len(fit.schema)) if at not in fit.offsets.columns]
    factors = [factor_side(fit, at) for at in range(len(fit.encoding.factors))]
    return sorted(dict.fromkeys(columns + factors), key=lambda side: side.position)


def summarise(fit: AdditiveFit, dropped: bool) -> Any:
    """One row for each term and score, strongest first. The intercept comes last."""
    width, names = len(fit.intercept), fit.schema.names
    listed = [sides_of(fit, term) for term in fit.parts]
    numbers = []  # for each term, its size, range and freedom: [4, scores]
    for term in fit.parts:
        seen, shares = term.values[term.counts > 0], term.shares[term.counts > 0]
        ends = seen.min(axis=0), seen.max(axis=0)
        numbers.append([np.sqrt(shares @ seen**2), *ends, np.full(width, term.freedom)])
    if dropped:
        listed += [(side,) for side in _every_side(fit) if (side,) not in listed]
        numbers += [[np.zeros(width)] * 4] * (len(listed) - len(numbers))
    numbers.append([np.zeros(width), fit.intercept, fit.intercept, np.ones(width)])
    size, low, high, freedom = np.hstack(numbers)
    texts = {
        "term": [*(name_of(fit, sides) for sides in listed), INTERCEPT],
        "column": [*(names[sides[0].position] for sides in listed), INTERCEPT],
        "paired_with": [*(names[s[1].position] if len(s) == 2 else "" for s in listed), ""],
    }
    columns: dict[str, Any] = {
        key: [text for text in own for _ in range(width)] for key, own in texts.items()
    }
    if fit.classes is not None and width > 1:
        columns["class"] = np.tile(fit.classes, len(numbers))
    columns |= {"size": size, "low": low, "high": high}
    if fit.power:
        columns |= {"low_factor": np.exp(low), "high_factor": np.exp(high)}
    return make_frame(columns | {"unit": [fit.quantity] * len(size), "freedom": freedom})


def find(fit: AdditiveFit, asked: Any) -> tuple[tuple[Side, ...], AdditiveTerm | None]:
    """The sides in the order asked for, and their term. A single side need not have one."""
    terms = {sides_of(fit, term): term for term in fit.parts}
    named = {name_of(fit, sides): sides for sides in (*zip(_every_side(fit)), *terms)}

    def read(one: Any) -> tuple[Side, ...]:
        if isinstance(one, Side):
            return (one,)
        if isinstance(one, str) and one not in fit.schema.names and one in named:
            return named[one]
        if (at := fit.schema.position(one, "term")) in fit.offsets.columns:
            raise ValueError(
                f"{fit.schema.names[at]!r} is the model's offset or exposure, which is added as it "
                "is and has no fitted effect. Ask for another column."
            )
        return (Side(at),)

    is_key = isinstance(asked, tuple) and any(asked == c.key for c in fit.schema.columns)
    several = np.iterable(asked) and not (is_key or isinstance(asked, str))
    sides = tuple(side for one in (asked if several else [asked]) for side in read(one))
    if len(sides) not in (1, 2) or len(set(sides)) != len(sides):
        raise ValueError(f"term must be one column or two different ones; got {asked!r}.")
    term = terms.get(sides) or terms.get(sides[::-1])
    if term is None and len(sides) == 2:
        pairs = [name_of(fit, own) for own in terms if len(own) == 2]
        columns = tuple(fit.schema.names[side.position] for side in sides)
        raise ValueError(
            f"The model has no term for {name_of(fit, sides)}, so there the two effects just add "
            f"up. {f'Its pairs are {listing(pairs, 24)}' if pairs else 'It has no pairs'}. "
            f"To have this one, fit with pairs=[{columns!r}]."
        )
    return sides, term


def score_of(fit: AdditiveFit, label: Any) -> tuple[Any, int, float]:
    """The label as the model spells it, the score that stands for it, and that score's sign."""
    if fit.classes is None:
        if label is not None:
            raise ValueError(f"label={label!r} does not apply to a regressor. Leave it out.")
        return None, 0, 1.0
    classes = fit.classes.tolist()
    if label is None and len(classes) > 2:
        raise ValueError(
            f"The model has {len(classes)} classes, each with effects of its own, so say which: "
            f"label=..., with one of {listing(classes, 20)}."
        )
    if label is not None and label not in classes:
        raise ValueError(f"The model has no label {label!r}. {suggestion(label, classes)}")
    at = 1 if label is None else classes.index(label)
    return (classes[at], at, 1.0) if len(classes) > 2 else (classes[at], 0, 2.0 * at - 1)
