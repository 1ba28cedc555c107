"""From the scores that a model adds up to the number that is explained.

One model has a link with a name. A blend of models has a *curve*: a short list of steps, such as a
sigmoid and a calibration table for each of five boosters, and then their mean.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats

LinkName = Literal["identity", "sigmoid", "exp", "logit", "softmax", "softmax_logit", "curve"]
Operation = Literal["sum", "sigmoid", "exp", "log", "logit", "table", "function", "lead", "share"]

_ELEMENTWISE: dict[Operation, Callable[[Floats], Floats]] = {
    "sum": np.asarray,
    "sigmoid": special.expit,
    "exp": np.exp,
    "log": lambda x: np.log(np.maximum(x, 0)),
    "logit": lambda x: special.logit(np.clip(x, 0, 1)),
}
_FARTHEST = 1e300


class Step(NamedTuple):
    """One more number from earlier ones. Numbers ``0 .. k-1`` are the scores; each step adds one.

    Most operations apply to ``x = constant + weights @ numbers[sources]``. ``"table"`` is
    ``np.interp(x, knots, heights)``, whose heights never fall, and ``"function"`` is the user's own
    code. Two take the sources as they are, and set the first against the others:

    - ``"lead"``: ``first - logsumexp(others)``, the log-odds under a softmax.
    - ``"share"``: ``first / sum(all)``, or ``1 / len(all)`` if all are 0. None is negative.
    """

    operation: Operation
    sources: tuple[int, ...]
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    knots: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()
    function: Callable[[Floats], Floats] | None = None  # of each cell of a vector
    rises: bool = True  # false for a function that is not known to

    @property
    def signs(self) -> tuple[float, ...]:
        """Positive for each source that raises the step, and negative for one that lowers it."""
        return self.weights or (1.0, *[-1.0] * (len(self.sources) - 1))

    def of(self, given: list[Floats]) -> Floats:
        """`given` holds the sources' values."""
        if self.operation == "lead":
            return np.asarray(given[0] - np.logaddexp.reduce(given[1:]))
        if self.operation == "share":
            given = [np.maximum(part, 0) for part in given]
            total = sum(given)
            return np.where(total > 0, given[0] / total, 1 / len(given))
        x = self.weights[0] * given[0] + self.constant
        for weight, part in zip(self.weights[1:], given[1:], strict=True):
            x += weight * part
        if self.function is not None:
            return np.reshape(self.function(np.ravel(x)), np.shape(x))
        if self.operation == "table":
            return np.asarray(np.interp(x, self.knots, self.heights))
        return _ELEMENTWISE[self.operation](x)


class Link(NamedTuple):
    """A map from scores ``[..., k]`` to one number.

    The two softmax links take every class's score and pick `position`. A curve gives its last step.
    The others take a single score and increase with it.
    """

    name: LinkName = "identity"
    position: int = 0
    steps: tuple[Step, ...] = ()  # of a curve

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    def apply(self, scores: Floats) -> Floats:
        if self.steps:
            answers = self._follow(scores)
            if not np.isfinite(answers).all():
                raise ValueError(
                    "The model gives no finite number for some rows. It must return one for every "
                    "row, missing values and mixed rows included."
                )
            return answers
        own = scores[..., self.position]
        if self.name in ("softmax", "softmax_logit"):
            own = own - special.logsumexp(np.delete(scores, self.position, axis=-1), axis=-1)
        if self.name in ("sigmoid", "softmax"):
            return np.asarray(special.expit(own))
        if self.name == "logit":
            return np.asarray(special.logit(own))
        return np.exp(own) if self.name == "exp" else own

    def _follow(self, scores: Floats) -> Floats:
        numbers = list(np.moveaxis(scores, -1, 0))
        with np.errstate(all="ignore"):
            for step in self.as_steps(len(numbers)):
                numbers.append(step.of([numbers[at] for at in step.sources]))
        return np.asarray(numbers[-1])

    def as_steps(self, k: int) -> tuple[Step, ...]:
        """Any link of `k` scores as a curve, for code that handles only the general case."""
        name = self.name
        if name == "curve":
            return self.steps
        if name == "softmax" or name == "softmax_logit":
            others = (at for at in range(k) if at != self.position)
            lead = Step("lead", (self.position, *others))
            return (lead, Step("sigmoid", (k,), (1.0,))) if name == "softmax" else (lead,)
        return (Step("sum" if name == "identity" else name, (self.position,), (1.0,)),)

    def directions(self, k: int) -> tuple[int, ...]:
        """For each score: 1 if the link never falls with it, -1 if it never rises, else 0."""
        ways = [{(score, 1)} for score in range(k)]  # which scores move each number, and how
        for step in self.as_steps(k):
            moves = {
                (score, way if sign > 0 else -way)
                for source, sign in zip(step.sources, step.signs, strict=True)
                for score, way in ways[source]
            }
            ways.append(moves if step.rises else moves | {(at, -way) for at, way in moves})
        return tuple(((at, 1) in ways[-1]) - ((at, -1) in ways[-1]) for at in range(k))

    def bounds(self, low: Floats, high: Floats, rounding: float = 0.0) -> tuple[Floats, Floats]:
        """Limits on the link, for scores ``[..., k]`` anywhere between `low` and `high`.

        `rounding` is the error of each step, relative to its size or to 1 if that is more. A
        function that is not known to rise is only tried at the two ends.
        """
        ends = list(zip(np.moveaxis(low, -1, 0), np.moveaxis(high, -1, 0), strict=True))
        with np.errstate(all="ignore"):
            for step in self.as_steps(len(ends)):
                pairs = zip(step.sources, step.signs, strict=True)
                each = [ends[at] if sign > 0 else ends[at][::-1] for at, sign in pairs]
                one, other = (step.of([pair[side] for pair in each]) for side in (0, 1))
                least, most = np.fmin(one, other), np.fmax(one, other)
                if rounding:
                    least = least - rounding * np.clip(np.abs(least), 1, _FARTHEST)
                    most = most + rounding * np.clip(np.abs(most), 1, _FARTHEST)
                ends.append((least, most))
        return ends[-1]

    def scores_between(self, low: float, high: float) -> tuple[float, float]:
        """The least and greatest score whose link is from `low` to `high`, both included.

        Only for ``directions(k) == (1,)``. The first is above the second if there is no such score.
        A curve may be flat, so for a strict end pass the next float.
        """
        first = self._first_score(lambda answer: answer >= low)
        beyond = self._first_score(lambda answer: answer > high)
        if first == math.inf or beyond == -math.inf:
            return math.inf, -math.inf
        return first, beyond if beyond == math.inf else math.nextafter(beyond, -math.inf)

    def _first_score(self, passes: Callable[[float], bool]) -> float:
        """By doubling and then halving. Outwards, as an inverse transform may fail far out."""

        def holds(score: float) -> bool:
            answer = float(self._follow(np.array([[score]]))[0])
            return score > 0 if math.isnan(answer) else passes(answer)

        at_zero = holds(0.0)
        near, far = 0.0, -1.0 if at_zero else 1.0
        while holds(far) == at_zero:
            if abs(far) > math.sqrt(_FARTHEST):
                return math.copysign(math.inf, far)
            near, far = far, far * max(2.0, abs(far) ** 0.5)
        below, above = sorted((near, far))
        while below < (middle := (below + above) / 2) < above and above - below > 1e-18:
            below, above = (below, middle) if holds(middle) else (middle, above)
        return above
