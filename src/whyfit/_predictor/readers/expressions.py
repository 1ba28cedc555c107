"""Arithmetic on models' scores, and its result as one `Structure`.

A `Sum` is a weighted sum of the scores of parts, and of curves of other sums. To make a structure,
whatever is linear in the parts becomes a score, and the curves around that become its link.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from whyfit._predictor.readers.joining import Part, Score, joined
from whyfit._predictor.route_notes import no_sum
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._trees.links import Link, Operation, Step

_SEVERAL = ("lead", "share")


@dataclass(frozen=True, eq=False)
class Curve:
    step: Step  # without its sources
    arguments: tuple["Sum", ...]
    position: int = 0  # where the first of several arguments stands among the classes


@dataclass(frozen=True, eq=False)
class Sum:
    scores: dict[tuple[Part, int], float] = field(default_factory=dict)
    curves: dict[Curve, float] = field(default_factory=dict)
    constant: float = 0.0
    noise: float = 0.0  # as in `Score`

    def lone(self, *operations: Operation) -> Curve | None:
        """The curve that is all of it, if there is one, and of those kinds."""
        if self.scores or self.constant or list(self.curves.values()) != [1.0]:
            return None
        return next((one for one in self.curves if one.step.operation in operations), None)

    def times(self, weight: float, plus: float = 0.0) -> "Sum":
        return weighted([(self, weight)], plus)


def weighted(terms: Iterable[tuple[Sum, float]], constant: float = 0.0) -> Sum:
    scores: dict[tuple[Part, int], float] = {}
    curves: dict[Curve, float] = {}
    noise = 0.0
    for term, weight in terms:
        for score, own in term.scores.items():
            scores[score] = scores.get(score, 0.0) + float(weight) * own
        for one, own in term.curves.items():
            curves[one] = curves.get(one, 0.0) + float(weight) * own
        constant, noise = constant + weight * term.constant, noise + abs(weight) * term.noise
    return Sum(scores, {one: own for one, own in curves.items() if own}, float(constant), noise)


def mean(terms: Sequence[Sum], weights: Sequence[float] | None = None) -> Sum:
    weights = [1.0] * len(terms) if weights is None else weights
    total = sum(weights)
    return weighted((term, own / total) for term, own in zip(terms, weights, strict=True) if own)


def curve(operation: Operation, argument: Sum, **settings: Any) -> Sum:
    if operation == "logit" and (inner := argument.lone("sigmoid")):
        return inner.arguments[0]
    return Sum(curves={Curve(Step(operation, (), **settings), (argument,)): 1.0})


def against_rest(operation: Operation, each: Sequence[Sum], position: int) -> Sum:
    arguments = (each[position], *each[:position], *each[position + 1 :])
    return Sum(curves={Curve(Step(operation, ()), arguments, position): 1.0})


def complement(probability: Sum) -> Sum:
    if inner := probability.lone("sigmoid"):
        return curve("sigmoid", inner.arguments[0].times(-1))
    return probability.times(-1, 1)


def scores_of(part: Part) -> list[Sum]:
    return [Sum({(part, at): 1.0}) for at in range(part.structure.n_scores)]


def through(link: Link, scores: Sequence[Sum]) -> Sum:
    """What a link makes of these scores."""
    numbers = list(scores)
    for step in link.as_steps(len(scores)):
        given = [numbers[at] for at in step.sources]
        if step.operation not in _SEVERAL:
            given = [weighted(zip(given, step.weights, strict=True), step.constant)]
        one = Curve(
            step._replace(sources=(), weights=(), constant=0.0), tuple(given), link.position
        )
        numbers.append(given[0] if step.operation == "sum" else Sum(curves={one: 1.0}))
    return numbers[-1]


def structure_of(answer: Sum) -> Structure:
    """With a link that has a name where one fits, since methods know more of those."""
    for named, each in _named_links(answer):
        if not any(score.curves for score in each):
            return side_by_side(each, named)
    if any(_may_be_infinite(one) for one in _in_order(answer)):
        raise Unreadable(no_sum("log_odds"), expected=True)
    scores, link = _Program(answer, 1.0).result
    if link.directions(len(scores)) == (-1,):
        scores, link = _Program(answer, -1.0).result
    return joined(scores, link)


def side_by_side(scores: Sequence[Sum], link: Link) -> Structure:
    """For sums without curves."""
    return joined([Score(tuple(s.scores.items()), s.constant, s.noise) for s in scores], link)


def _named_links(answer: Sum) -> Iterator[tuple[Link, Sequence[Sum]]]:
    yield Link(), [answer]
    outer = answer.lone("sigmoid", "exp", "logit")
    if outer is not None:
        name: Any = outer.step.operation
        yield Link(name), outer.arguments
        answer = outer.arguments[0] if name == "sigmoid" else answer
    if lead := answer.lone("lead"):
        at, (own, *others) = lead.position, lead.arguments
        link = Link("softmax" if outer else "softmax_logit", at)
        yield link, [*others[:at], own, *others[at:]]


def _in_order(answer: Sum, seen: dict[Curve, None] | None = None) -> list[Curve]:
    """Each curve once, after those that it takes."""
    seen = {} if seen is None else seen
    for one in answer.curves:
        if one not in seen:
            for argument in one.arguments:
                _in_order(argument, seen)
            seen[one] = None
    return list(seen)


def _may_be_infinite(one: Curve) -> bool:
    """At a probability of 1 the model raises, where our rounding would give some large number."""
    return one.step.operation == "logit" and not _stays_inside(one.arguments[0])


def _stays_inside(probability: Sum) -> bool:
    """Whether some share of it comes from a curve that gives neither 0 nor 1."""
    for one in probability.curves:
        operation, heights = one.step.operation, one.step.heights
        if operation == "sigmoid" or (operation == "table" and 0 < heights[0] <= heights[-1] < 1):
            return True
        if operation == "share" and all(map(_stays_inside, one.arguments)):
            return True
    return False


class _Program:
    """A sum with curves as scores and steps. `sign` multiplies every score."""

    def __init__(self, answer: Sum, sign: float) -> None:
        self._sign, curves = sign, _in_order(answer)
        self._places: dict[Any, int] = {}  # of scores, curves and sums, among the link's numbers
        scores: list[Score] = []
        for each in (*(argument for one in curves for argument in one.arguments), answer):
            weights, factor = self._linear(each)
            if weights:
                at = self._places.setdefault(weights, len(scores))
                scores[at:] = scores[at:] or [Score(weights)]
                noise = each.noise / abs(factor) if factor else 0.0
                scores[at] = scores[at]._replace(noise=max(scores[at].noise, noise))
        self._steps: list[Step] = []
        self._k = len(scores)
        for one in curves:
            if one.step.operation in _SEVERAL:
                step = one.step._replace(sources=tuple(map(self._place, one.arguments)))
            else:
                step = self._applied(one.step, one.arguments[0])
            self._places[one] = self._add(step)
        self._place(answer)
        self.result = scores, Link("curve", steps=tuple(self._steps))

    def _linear(self, each: Sum) -> tuple[tuple[Any, ...], float]:
        """Its scores as one, and the factor on that. Multiples of a lone score then share it."""
        if len(each.scores) == 1:
            ((score, weight),) = each.scores.items()
            return ((score, self._sign),), weight * self._sign
        return tuple((score, own * self._sign) for score, own in each.scores.items()), self._sign

    def _applied(self, step: Step, argument: Sum) -> Step:
        weights, factor = self._linear(argument)
        terms = {self._places[weights]: factor} if weights else {}
        terms |= {self._places[one]: own for one, own in argument.curves.items()}
        sources, factors = zip(*(terms or {0: 0.0}).items(), strict=True)
        return step._replace(sources=sources, weights=factors, constant=argument.constant)

    def _place(self, each: Sum) -> int:
        if each not in self._places:
            step = self._applied(Step("sum", ()), each)
            is_bare = step.weights == (1.0,) and not step.constant
            self._places[each] = step.sources[0] if is_bare else self._add(step)
        return self._places[each]

    def _add(self, step: Step) -> int:
        self._steps.append(step)
        return self._k + len(self._steps) - 1
