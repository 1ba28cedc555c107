"""How a model is called, what its outputs mean, and one number per row in given units."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, listing, one_of, suggestion
from whyfit._table import Column, ColumnError, Schema

Units = Literal["prediction", "probability", "log_odds", "raw"]
UNITS: tuple[Units, ...] = ("prediction", "probability", "log_odds", "raw")

Response = Literal["identity", "exp", "sigmoid", "softmax", "logistic"]
Family = Literal["poisson", "gamma", "tweedie", "quantile", "cox", "aft", "ranking"]
TWEEDIE_FAMILIES: tuple[Family, ...] = ("poisson", "gamma", "tweedie")
Output = Callable[[Any], Array]

ROWS_TRIED = 16  # to learn what a model, or a step of one, gives back
_NO_RAW_SCORE = (
    " It declares no score that comes before a link. If it has one, pass a function that returns "
    "it: Predictor(function, data, units='raw')."
)


@dataclass(frozen=True)
class TableWithOffset:
    """The columns that a model takes, in its container, and what adds to each row's raw score."""

    table: Any
    offset: Floats

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.table.shape)


class Offsets(NamedTuple):
    """Where the offset and the exposure stand among a table's columns."""

    features: tuple[int, ...]  # the columns that the model itself takes, which may include them
    offset: int | None
    exposure: int | None
    added: bool = False  # whether the outputs take a `TableWithOffset`; else the model reads them
    of_rates: bool = False  # whether the model shows that it was fitted to rates, with no offset
    shift: float = 0.0  # a constant that comes with them: XGBoost drops its intercept

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(at for at in (self.offset, self.exposure) if at is not None)

    def terms(self, schema: Schema, values: Floats, what: str = "the model's input") -> Floats:
        """What each of `columns` adds to the raw score, ``[n, 1 or 2]``."""
        terms = np.take(values, self.columns, axis=1)
        if self.exposure is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                terms[:, -1] = np.log(terms[:, -1])
        if (bad := ~np.isfinite(terms)).any():
            row, which = np.argwhere(bad)[0]
            at = self.columns[which]
            role, must = ("exposure", "above 0") if at == self.exposure else ("offset", "finite")
            column = schema.columns[at]
            raise ColumnError(
                f"The {role} {column.name!r} must be {must}, but is not in "
                f"{counted(int(bad[:, which].sum()), 'row')} of {what}: at position {row} it is "
                f"{column.show(values[row, at])}. Correct those rows, or leave them out.",
                column.name,
            )
        return terms


@dataclass(frozen=True)
class Adapter:
    """A model's outputs. Each takes the container that the model was trained on.

    `link` says how the prediction or probability follows from the raw score: ``"sigmoid"`` and
    ``"softmax"`` for classifiers, ``"identity"`` and ``"exp"`` for regressors, and None if it is
    something else. With a sigmoid, the log-odds of the second class are ``scale * raw``. With
    ``"logistic"``, each label's probability (or a regressor's prediction) is the sigmoid of
    ``scale`` times its own score, whatever the other labels' scores are. A regressor
    that declares no link has no `raw`; its parts, if they can be read, are tried as they are.

    A classifier of several targets has no `classes`. Each of its `outputs` is one yes-or-no
    question, with a column of its own in `predict` and `probability`.
    """

    model: Any
    default_units: Units
    predict: Output | None = None  # [n] or [n, outputs]; class labels for a classifier
    probability: Output | None = None  # [n, classes]
    raw: Output | None = None  # [n] or [n, scores]; one score for two classes
    link: Response | None = None
    scale: float = 1.0
    log_odds_range: tuple[float, float] | None = None  # to which a calibrator clips the second's
    classes: tuple[Any, ...] = ()
    outputs: int = 1  # of a model that is not a classifier
    output_names: tuple[Any, ...] = ()  # if the outputs are not known by their positions
    link_name: str | None = None  # the function that makes a regressor's prediction its raw score
    family: Family | None = None  # of a regressor whose declared objective is one of these
    family_parameters: tuple[float, ...] = ()  # a Tweedie power, or each output's quantile
    raw_cutoff: float | None = None  # an objective's unusual one; ask `BoundModel.threshold`
    offsets: Offsets | None = None
    takes_matrix: bool = False  # whether a frame of numbers and their matrix give the same answers
    rows_per_call: int = sys.maxsize  # past this, a larger batch only makes the model slower
    shares_threads: bool = False  # whether it is safe, and pays, to send several batches at once

    @property
    def labels(self) -> tuple[Any, ...]:
        positions = tuple(range(self.outputs)) if self.outputs > 1 else ()
        return self.classes or self.output_names or positions

    @property
    def available_units(self) -> tuple[Units, ...]:
        outputs = (self.predict, self.probability, self.probability, self.raw)
        return tuple(units for units, call in zip(UNITS, outputs, strict=True) if call is not None)


def choose_units(adapter: Adapter, units: Any) -> Units:
    if units is None:
        return adapter.default_units
    chosen: Units = one_of("units", units, UNITS)
    if chosen not in adapter.available_units:
        cure = _NO_RAW_SCORE if chosen == "raw" else ""
        offered = listing(adapter.available_units)
        raise ValueError(f"This model has no {chosen!r} units; it offers {offered}.{cure}")
    return chosen


def choose_label(adapter: Adapter, label: Any) -> Any:
    """The label as the model spells it. None if there is none, or several and no choice yet."""
    labels = adapter.labels
    if label is None:
        return adapter.classes[1] if len(adapter.classes) == 2 else None
    if not labels:
        raise ValueError(f"label={label!r} does not apply: the model has one output. Leave it out.")
    if label not in labels:
        raise ValueError(f"The model has no label {label!r}. {suggestion(label, labels)}")
    return labels[labels.index(label)]


def call(adapter: Adapter, output: Output | None, rows: Any, width: int) -> Array:
    """Call one of the model's outputs, and insist on the shape ``[rows, width]``."""
    assert output is not None
    count = rows.shape[0]
    answer = np.asarray(ask(adapter.model, output, rows))
    if answer.shape != (count, width) and not (width == 1 and answer.shape == (count,)):
        expected = (count,) if width == 1 else (count, width)
        raise ValueError(
            f"The model returned shape {answer.shape} for {count:,} rows; expected {expected}. "
            "It must give one answer per row."
        )
    return answer.reshape(count, width)


def width_of(model: Any, output: Output, rows: Any) -> int:
    """How many answers the output gives for each row."""
    answer = require_one_per_row(np.asarray(ask(model, output, rows)), rows)
    return int(answer.shape[1]) if answer.ndim == 2 else 1


def require_one_per_row(answer: Array, rows: Any) -> Array:
    if answer.ndim not in (1, 2) or len(answer) != rows.shape[0]:
        raise ValueError(
            f"The model returned shape {answer.shape} for {rows.shape[0]:,} rows. It must take a "
            "table and give one answer per row."
        )
    return answer


def ask(model: Any, output: Callable[[Any], Any], rows: Any) -> Any:
    try:
        return output(rows)
    except MemoryError:
        raise
    except Exception as error:
        text = str(error).partition("\nStack trace:")[0]  # XGBoost appends its C++ frames
        raise ValueError(
            f"The model ({model_name(model)}) raised {type(error).__name__} on a "
            f"{type(rows).__name__} of shape {rows.shape}: {text}\n"
            "Check that it is fitted, and that it takes a table like the predictor's data."
        ) from error


def model_name(model: Any) -> str:
    return str(getattr(model, "__name__", type(model).__name__))


def as_numbers(answer: Any) -> Floats:
    try:
        return np.array(answer, np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"The model returned {np.ravel(answer)[:1].tolist()[0]!r} where a number was expected. "
            "Have it return a score or a probability for each row."
        ) from None


def not_finite(schema: Schema, values: Floats, answers: Floats) -> ValueError:
    """The error for answers that are NaN or infinite, with a row that got one."""
    bad = np.flatnonzero(~np.isfinite(answers).reshape(len(values), -1).all(axis=1))
    cells = zip(schema.columns[:12], values[bad[0]], strict=False)
    row = ", ".join(
        f"{column.name}={column.show(cell) if column.is_common(cell) else '...'}"
        for column, cell in cells
    )
    return ValueError(
        f"The model returned {answers[bad[0]]} for {counted(len(bad), 'row')} of "
        f"{len(values):,}, such as ({row}). It must return a finite number for every row, "
        "missing values and mixed rows included."
    )


def is_plain_number(column: Column) -> bool:
    """Whether the matrix holds the column's own cells, to float32's precision at least."""
    if column.originals is not None:
        return False
    if column.kind == "number":
        return getattr(column.dtype, "itemsize", 0) >= 4
    return column.kind in ("integer", "boolean")


def decide(adapter: Adapter, rows: Any) -> Ints:
    """Where the class that the model's own predict gives stands among its classes."""
    labels = call(adapter, adapter.predict, rows, 1)[:, 0]
    decided = np.full(len(labels), -1)
    for position, label in enumerate(adapter.classes):
        decided[labels == label] = position
    if (decided < 0).any():
        raise ValueError(
            f"The model's predict returned {labels[decided < 0].tolist()[0]!r}, which is not one "
            f"of its classes ({listing(adapter.classes)}), so its decisions are unknown. Use "
            "probabilities instead: units='probability', goal=(low, high) or loss='log_loss'."
        )
    return decided


def evaluate(adapter: Adapter, units: Units, position: int, rows: Any) -> Floats:
    classes, labels = len(adapter.classes), max(1, len(adapter.labels))
    if units == "prediction":
        if classes and adapter.outputs == 1:
            return np.asarray(decide(adapter, rows) == position, np.float64)
        return as_numbers(call(adapter, adapter.predict, rows, adapter.outputs)[:, position])
    if units == "probability":
        return as_numbers(call(adapter, adapter.probability, rows, labels)[:, position])
    if units == "log_odds" and adapter.link not in ("sigmoid", "softmax", "logistic"):
        shares = as_numbers(call(adapter, adapter.probability, rows, labels))
        return _log_odds(shares, position, exclusive=bool(classes))
    # Log-odds come from the raw score where they can: a probability near 1 has lost their digits.
    raw = as_numbers(call(adapter, adapter.raw, rows, 1 if classes == 2 else labels))
    if classes == 2:
        own = raw[:, 0] * (adapter.scale if units == "log_odds" else 1.0)
        if units == "log_odds" and adapter.log_odds_range:
            own = own.clip(*adapter.log_odds_range)
        return np.asarray(own if position else -own)
    if units == "log_odds" and adapter.link == "logistic":
        return np.asarray(raw[:, position] * adapter.scale)
    if units == "log_odds":
        return np.asarray(raw[:, position] - special.logsumexp(np.delete(raw, position, 1), axis=1))
    return raw[:, position]


def evaluate_all(adapter: Adapter, units: Units, rows: Any) -> Floats:
    """Like `evaluate` for every label, ``[n, labels]``. The model is asked once."""
    answers: list[Array] = []  # any one choice of units takes only one of the outputs

    def once(output: Output | None) -> Output | None:
        def remembered(rows: Any) -> Array:
            if output is not None and not answers:
                answers.append(np.asarray(output(rows)))
            return answers[0]

        return output and remembered

    predict, probability, raw = map(once, (adapter.predict, adapter.probability, adapter.raw))
    own = replace(adapter, predict=predict, probability=probability, raw=raw)
    positions = range(max(1, len(adapter.labels)))
    return np.column_stack([evaluate(own, units, position, rows) for position in positions])


def _log_odds(probabilities: Floats, position: int, exclusive: bool) -> Floats:
    own = probabilities[:, position]
    rest = 1 - own
    if exclusive:  # the others' sum has more digits, but one-against-all shares do not add up to 1
        others = np.delete(probabilities, position, 1).sum(axis=1)
        rest = np.where(np.abs(others - rest) < 1e-6, others, rest)
    if ((own == 0) | (rest == 0)).any():
        raise ValueError(
            "The model gave a probability of exactly 0 or 1, whose log-odds are infinite; "
            "use units='probability'."
        )
    with np.errstate(invalid="ignore"):
        return np.asarray(np.log(own) - np.log(rest))
