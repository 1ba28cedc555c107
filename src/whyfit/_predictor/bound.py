"""A model bound to a schema, units and a label: what every method works with."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes, listing
from whyfit._parallel import on_blas_threads, spans
from whyfit._predictor import reading, route_notes
from whyfit._predictor.adapter import (
    Adapter,
    Output,
    TableWithOffset,
    Units,
    call,
    choose_label,
    choose_units,
    evaluate,
    evaluate_all,
    is_plain_number,
    not_finite,
)
from whyfit._predictor.adapters.difference import HAS_NO_TARGET, Difference
from whyfit._predictor.adapters.objectives import target_name
from whyfit._predictor.readers import dispatch, lineage, probing
from whyfit._predictor.structure import Inputs, Kind, Structure, Unreadable
from whyfit._predictor.thresholds import Threshold, decides_as_declared, declared_threshold
from whyfit._predictor.wrappers import (
    is_unaltered,
    leaves_input_alone,
)
from whyfit._records.provenance import Provenance
from whyfit._settings import current, rows_per_batch
from whyfit._table import Schema, Table, conform
from whyfit._table.dummies import dummy_sets
from whyfit._table.sparse import SparseSchema

P = ParamSpec("P")
T = TypeVar("T")
_OfModel = Callable[Concatenate["BoundModel", P], T]

# A batch exists as our matrix, the decoded container, and the model's own copies of that.
_COPIES_PER_BATCH = 4
_TIE = 1e-6  # float32 arithmetic may put a row that is this near a cut-off on either side


def per_predictor(make: _OfModel[P, T]) -> _OfModel[P, T]:
    """Like `functools.cache` for ``make(model, *args)``, but kept as long as the predictor's fit.

    The result must not depend on the model's units or label. For state that later calls change,
    let `make` return an empty dictionary or set.
    """
    return _cached(make, lambda model: None)


def per_output(make: _OfModel[P, T]) -> _OfModel[P, T]:
    """Like `per_predictor`, with a result of its own for each choice of units and label."""
    return _cached(make, lambda model: (model.units, model.position))


def _cached(make: _OfModel[P, T], scope: Callable[["BoundModel"], Hashable]) -> _OfModel[P, T]:
    @wraps(make)
    def cached(model: "BoundModel", /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (make, scope(model), args, *kwargs.items())
        if key not in model.cache:
            model.cache[key] = make(model, *args, **kwargs)
        return cast(T, model.cache[key])

    return cached


@dataclass
class Tally:
    rows: int = 0


@dataclass(frozen=True, eq=False)
class BoundModel:
    """Matrices in, one number per row out. Each call of a method gets its own, with its own notes.

    `cache` is shared by all calls on one predictor. Only `per_predictor` and `per_output` use it.
    """

    adapter: Adapter
    schema: Schema
    data: Floats  # the predictor's reference rows
    units: Units
    label: Any
    notes: Notes = field(default_factory=Notes)
    sent: Tally = field(default_factory=Tally)  # rows sent to the model
    cache: dict[Hashable, object] = field(default_factory=dict)
    given: list[Floats] = field(default_factory=list)  # the user's rows in this call
    index: Any = None  # the labels of `data`'s rows, if it was a pandas frame
    reordered: bool = False  # whether the model takes the columns in another order than the user
    weights: Floats | None = None  # of `data`'s rows, all above 0; None if they count alike
    kept: Bools | None = None  # which of the user's rows `data` holds, if some had no weight
    given_threshold: Threshold | None = None  # the user's; `threshold` gives the one in force

    @property
    def position(self) -> int:
        """Where the label stands among the model's classes or outputs."""
        labels = self.adapter.labels
        if labels and self.label is None:
            kind = "classes" if self.adapter.classes else "outputs"
            raise ValueError(
                f"The model has {len(labels)} {kind}, so say which to explain: "
                f"p.replace(label=...), with one of {listing(labels, 20)}."
            )
        return labels.index(self.label) if labels else 0

    @property
    def link_name(self) -> str | None:
        """The function of the prediction that these units are, such as ``"log"``; else None."""
        return self.adapter.link_name if self.units == "raw" else None

    @property
    def difference(self) -> Difference | None:
        """The two models of ``p - q``, whose `units` are those of a regressor; else None."""
        return self.adapter.model if isinstance(self.adapter.model, Difference) else None

    @property
    def stated_units(self) -> Units:
        """The units that results name. Only for a difference are they not `units`."""
        return self.difference.units if self.difference else self.units

    @property
    def stated_link(self) -> str | None:
        return self.difference.link_name if self.difference else self.link_name

    def require_one_model(self) -> None:
        """For a method that judges a model by its outcomes."""
        if self.difference is not None:
            raise ValueError(HAS_NO_TARGET)

    @property
    def offsets(self) -> tuple[int, ...]:
        """The positions of the offset and the exposure, for those that there are."""
        return () if self.adapter.offsets is None else self.adapter.offsets.columns

    @property
    def exposure(self) -> int | None:
        """The one of `offsets` that adds its log."""
        return None if self.adapter.offsets is None else self.adapter.offsets.exposure

    def offset_of(self, values: Floats) -> Floats | None:
        """Each row's offset plus the log of its exposure; None if there is neither."""
        offsets = self.adapter.offsets
        return None if offsets is None else offsets.terms(self.schema, values).sum(axis=1)

    @property
    def features(self) -> Ints:
        """The columns that the model itself takes: all, but for an offset that is no feature."""
        offsets = self.adapter.offsets
        return np.arange(len(self.schema)) if offsets is None else np.array(offsets.features)

    def features_of(self, values: Floats) -> Table:
        table = Table(values, self.schema)
        return table if self.adapter.offsets is None else table.select(self.features)

    def columns_read(self) -> Ints:
        """The columns that can reach the answer, as far as a Pipeline's steps show."""
        names = self.schema.select(self.features).names
        read = self.features[lineage.columns_read(self.adapter.model, names)]
        return np.union1d(read, np.array(self.offsets, np.int64))

    def threshold(self, label: Any = None) -> Threshold | None:
        """The decision rule in force: the user's, or else the model's own, if that is known.

        With two classes it is stated for `label`, by default the model's. With more, it keeps the
        label for which it was given. Of several outputs, only that label's has it.
        """
        rule, classes = self.given_threshold or self._own_threshold(), self.adapter.classes
        label = self.label if label is None else label
        if rule is None or not (classes or rule.label == label):
            return None
        return rule.for_label(label, classes)

    def threshold_in(self, units: Units) -> float | None:
        """The number above which a row gets the model's label, on one of the model's scales."""
        rule = self.threshold()
        if rule is None or rule.label != self.label:
            return None
        return rule.in_units(units, self.adapter)

    @per_predictor
    def _own_threshold(self) -> Threshold | None:
        rule = declared_threshold(self.adapter)
        if rule is None or decides_as_declared(self.adapter):
            return rule
        rows = np.vstack([probing.scattered(self.data), probing.mixtures(self.data)])
        if not is_unaltered(self.adapter.model):  # the user's code may have a threshold of its own
            rows = np.vstack([rows, probing.varied(self.data, seed=0)])
        second = replace(self, label=rule.label, sent=Tally())
        try:
            lead = second.in_units(rule.units).predict(rows) - rule.value
            decided = second.in_units("prediction").predict(rows) == 1
        except ValueError:
            return None
        return rule if (((lead > 0) == decided) | (np.abs(lead) < _TIE)).all() else None

    def read(self, rows: Any, what: str = "X") -> tuple["BoundModel", Table]:
        """Encode the user's rows. Go on with the model returned: it knows any unseen levels."""
        table = conform(rows, self.schema, self.notes, what, by_name_only=self.reordered)
        if self.adapter.offsets is not None:
            self.adapter.offsets.terms(table.schema, table.values, what)
        self.given.append(table.values)
        if table.schema is self.schema:
            return self, table
        return replace(self, schema=table.schema, cache={}), table

    def read_row(self, row: Any) -> tuple["BoundModel", Table]:
        """Like `read`, for a method that explains one row."""
        model, table = self.read(row, "row")
        if len(table) != 1:
            raise ValueError(f"row must be one row; got {len(table):,}. Pick one: X.iloc[[0]].")
        return model, table

    def in_units(self, units: Units, label: Any = None) -> "BoundModel":
        """The same model in other units, sharing this one's notes and tally."""
        chosen = choose_label(self.adapter, self.label if label is None else label)
        return replace(self, units=choose_units(self.adapter, units), label=chosen)

    def batches(self, rows: int) -> list[slice]:
        at_once = current().threads if self.adapter.shares_threads else 1
        fitting = rows_per_batch(at_once * _COPIES_PER_BATCH * len(self.schema))
        return spans(rows, min(fitting, self.adapter.rows_per_call))

    def predict(self, values: Floats) -> Floats:
        """The model's own answers for a matrix, ``[n]``."""
        rule, classes = self.given_threshold, self.adapter.classes
        if (pair := self.difference) is not None:
            label = pair.labels[self.position] if pair.labels else None
            return self._accepted(pair.of(Table(values, self.schema), label), values)
        if rule and self.units == "prediction" and rule.units == "probability":
            if classes and self.adapter.outputs == 1:
                decided = rule.decide(self.probabilities(values), classes)
                return np.asarray(decided == self.position, np.float64)
            if not classes and rule.label == self.label:
                return 1.0 * rule.holds(self.in_units("probability").predict(values))
        output = partial(evaluate, self.adapter, self.units, self.position)
        return self._answers(output, values, np.empty(len(values)))

    def predict_all(self, values: Floats) -> Floats:
        """Like `predict` for every label, ``[n, labels]``, from one call of the model."""
        labels = self.adapter.labels or (None,)
        if self.difference or (self.given_threshold and self.units == "prediction"):
            return np.column_stack([replace(self, label=own).predict(values) for own in labels])
        output = partial(evaluate_all, self.adapter, self.units)
        return self._answers(output, values, np.empty((len(values), len(labels))))

    def probabilities(self, values: Floats) -> Floats:
        """A classifier's probability of every class, ``[n, classes]``."""
        choose_units(self.adapter, "probability")
        classes = len(self.adapter.labels)
        output = partial(call, self.adapter, self.adapter.probability, width=classes)
        return self._answers(output, values, np.empty((len(values), classes)))

    def _answers(self, output: Output, values: Floats, answers: Floats) -> Floats:
        def answer(batch: slice) -> None:
            answers[batch] = output(self.for_model(values[batch]))

        batches = self.batches(len(values))
        if self.adapter.shares_threads and len(batches) > 1 and current().threads > 1:
            # scikit-learn swaps the warning filters in and out, which threads would leave muddled.
            with warnings.catch_warnings():
                on_blas_threads(answer, batches)
        else:
            for batch in batches:
                answer(batch)
        return self._accepted(answers, values)

    def for_model(self, values: Floats) -> Any:
        """What the adapter's outputs take."""
        table, offsets = self.features_of(values), self.adapter.offsets
        plain = self.adapter.takes_matrix and all(map(is_plain_number, table.schema.columns))
        plain = plain and not isinstance(table.schema, SparseSchema)
        rows = np.ascontiguousarray(table.values) if plain else table.decode()
        if offsets is None or not offsets.added:
            return rows
        return TableWithOffset(rows, offsets.terms(self.schema, values).sum(axis=1))

    def _accepted(self, answers: Floats, values: Floats) -> Floats:
        self.sent.rows += len(values)
        if np.isfinite(answers).all():
            return answers
        raise not_finite(self.schema, values, answers)

    def read_structure(self, kind: Kind | None = None, every_label: bool = False) -> Structure:
        """The model's trees or terms, or raises `Unreadable`. Methods call `choose_route`."""
        found = self._read(self.units, None if every_label else self.position)
        structure = reading.of_kind(found, kind)
        self.verify_mixing(structure.inputs, *self.given)
        return structure

    @per_predictor
    def _read(self, units: Units, position: int | None) -> Structure | Unreadable:
        return reading.read(self, position, _parsed(self))

    def _verify_on_mixtures(self, structure: Structure) -> None:
        reading.verify_on_mixtures(self, structure)

    def verify(self, structure: Structure, values: Floats) -> Floats:
        """The model's own predictions, once the structure has reproduced them."""
        theirs = reading.answers_for(self, structure, values)
        reading.check(structure, values, theirs)
        if not any(values is tested for tested in (self.data, *self.given)):
            self.verify_mixing(structure.inputs, values)
        return theirs

    def verify_mixing(self, inputs: Inputs, *matrices: Floats) -> None:
        """Raise `Unreadable` if a Pipeline's unknown step lets these rows' columns interact.

        Reading a structure does this for the predictor's data and for the user's rows.
        """
        if inputs.tested is not None:
            reading.verify_mixing(self, inputs, matrices)

    def note_black_box(self, reason: Unreadable) -> None:
        """Tell the user why the structure was not used."""
        route_notes.note_black_box(self.notes, reason)


@per_predictor
def _parsed(model: BoundModel) -> dispatch.Parsed:
    return {}


def provenance_of(model: BoundModel, algorithm: str, *, exact: bool, **more: Any) -> Provenance:
    """Call it last, when the model's notes and tally are complete."""
    rule = model.threshold()
    return Provenance(
        algorithm=algorithm,
        units=model.stated_units,
        label=model.label,
        link=model.stated_link,
        difference=model.difference is not None,
        exact=exact,
        evaluations=model.sent.rows,
        notes=route_notes.settled(model.notes, exact),
        threshold=threshold_of(model),
        threshold_in_units=model.threshold_in(model.units),
        decision=None if rule is None else str(rule),
        target=target_name(model.adapter.model),
        **more,
    )


def threshold_of(model: BoundModel) -> float | None:
    """As the user states it: a probability of the label, or an amount."""
    is_amount = not model.adapter.classes and model.adapter.probability is None
    return model.threshold_in("prediction" if is_amount else "probability")


def quantity_of(model: BoundModel) -> str:
    """The model's units and label in words."""
    return provenance_of(model, "", exact=False).quantity


def dummy_sets_of(model: BoundModel) -> list[Ints]:
    """The columns of each set. A note names them, since they were inferred from the data."""
    sets = _dummy_sets(model)
    if sets:
        names = [listing([model.schema.names[at] for at in columns], 4) for columns in sets[:5]]
        more = f"; and {len(sets) - 5:,} more sets" if len(sets) > 5 else ""
        model.notes.add(f"Each set of dummies was taken as one category: {'; '.join(names)}{more}.")
    return sets


@per_predictor
def _dummy_sets(model: BoundModel) -> list[Ints]:
    return dummy_sets(model.schema, model.data)


def without_copies(model: BoundModel) -> BoundModel:
    """The same model, for matrices that it may keep or overwrite. Otherwise it gets a copy.

    For a cheap model this saves 15% of permutation importance, and with `only_reads` 10 to 23% of
    a partial dependence (5,000 rows of 20 columns).
    """
    is_matrix = model.schema.container == "numpy" and all(
        column.kind == "number" and column.dtype == np.float64 for column in model.schema.columns
    )
    return replace(model, adapter=replace(model.adapter, takes_matrix=True)) if is_matrix else model


def only_reads(model: BoundModel) -> bool:
    """Whether the model is known to leave its input alone, and to accept a read-only array.

    scikit-learn's own estimators do, unless they run the user's code or are told not to copy.
    """
    return hasattr(model.adapter.model, "get_params") and leaves_input_alone(model.adapter.model)
