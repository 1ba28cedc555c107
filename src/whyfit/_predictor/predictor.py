"""The public wrapper around a model and its reference data."""

import copy
import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes, counted, listing
from whyfit._predictor import offsets
from whyfit._predictor.adapter import choose_label, choose_units, model_name
from whyfit._predictor.bound import BoundModel, Tally, threshold_of
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._predictor.readers import lightgbm_trees
from whyfit._predictor.sparse_data import SparseData, read_sparse, rows_to_predict
from whyfit._predictor.thresholds import read_threshold, set_threshold
from whyfit._predictor.wrappers import booster_library, is_a, is_stock, members_of
from whyfit._table import Table, read_table, read_weights, warn_if_reordered
from whyfit._table.sparse import SparseSchema, is_sparse


class Predictor:
    """A fitted model and a table of reference rows: the first argument of every method.

    A predictor gives one number per row, in stated units. ``p - q`` is the predictor of the
    difference between two, for asking where and why they disagree.

    Parameters
    ----------
    model
        A fitted estimator, Pipeline or booster, or a function from a table to one number per row.
        It is called with the container, dtypes and category order of `data`. If it is fitted again,
        the predictor follows it, in the same units and for the same label.
    data
        Rows like those the model was trained on, usually the training table: a pandas, polars or
        Arrow frame, a 2-D array, or a SciPy sparse matrix. They are the default background.
    units
        - ``"prediction"``: what ``predict`` or the function returns. For a classifier, 1 where it
          predicts `label` and 0 elsewhere.
        - ``"probability"``: the probability of `label`.
        - ``"log_odds"``: the logit of that probability.
        - ``"raw"``: the score before the link. It is refused for a model that declares none.

        The default is the scale on which the model's parts add up. For a function that returns one
        number, `units` states what that number is.
    label
        The class or output to explain. A binary model defaults to its second class.
    categorical
        Numeric columns whose numbers are only labels.
    feature_names
        Names for the columns of an array or sparse matrix.
    sample_weight
        A weight for each row of `data`, by position. A whole number acts as that many copies of
        the row, and zero as no row.
    offset, exposure
        The name of a column that `data` and all later rows carry. The offset, or the log of the
        exposure, adds to the raw score, as ``base_margin``, ``init_score``, ``baseline`` or
        ``offset`` did when the model was fitted. An exposure needs a log link.
    threshold
        The probability of `label` above which the model decides for it; for a regressor, the
        amount. The default is the model's own, else 0.5. Among more than two classes, any other
        row gets the likeliest of the rest.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": [50.0, 80.0], "town": ["Leeds", "York"]})
    >>> p = wf.Predictor(lambda t: 2 * t["area"] + 30 * (t["town"] == "York"), flats)
    >>> p.predict(flats[["town", "area"]])
    array([100., 190.])
    >>> p.units, p.features
    ('prediction', ('area', 'town'))
    """

    _sparse: SparseData | None = None  # a large sparse matrix, of which `_bound` has only a corner

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        units: str | None = None,
        label: Any = None,
        categorical: Any = None,
        feature_names: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        threshold: float | None = None,
    ) -> None:
        if is_sparse(data):
            others = {"categorical": categorical, "offset": offset, "exposure": exposure}
            data, sample_weight, self._sparse = read_sparse(
                model, data, feature_names, sample_weight, **others
            )
        options = {"categorical": categorical, "feature_names": feature_names}
        table, notes = read_table(data, **options), Notes()
        weights, kept = read_weights(sample_weight, len(table)), None
        warn_if_reordered(table.index, notes, sample_weight=sample_weight)
        if weights is not None and not weights.all():
            kept = weights > 0
            weights, table = weights[kept], table.take(kept)
            if not isinstance(data, Table):  # afresh, so that no level comes from the other rows
                table = read_table(table.decode(), **options)
        self._stated = units  # which say what a function returns
        bound = self._bind(model, table, units, label, notes, (offset, exposure))
        self._bound = replace(
            bound,
            weights=weights if weights is not None and np.ptp(weights) else None,
            kept=kept,
            given_threshold=read_threshold(bound.adapter, threshold, bound.label),
        )
        self._snapshot = Snapshot.of(model)

    def _bind(
        self, model: Any, given: Table, units: Any, label: Any, notes: Notes, roles: tuple[Any, ...]
    ) -> BoundModel:
        """`roles` names the offset's column and the exposure's."""
        is_matrix = isinstance(given.schema, SparseSchema)  # whose columns go by position
        table, columns = (given, None) if is_matrix else offsets.arranged(model, given, *roles)
        adapter = offsets.adapt(model, table, columns, self._stated, notes)
        places = given.schema.positions(table.schema.names) if given.schema.named else []
        return BoundModel(
            adapter,
            table.schema,
            table.values,
            choose_units(adapter, units),
            choose_label(adapter, label),
            notes,
            index=table.index,
            reordered=places != sorted(places),
        )

    def _current(self) -> BoundModel:
        """The bound model, made anew if what was read from the model is out of date."""
        old, model = self._bound, self.model
        if not self._snapshot.matches(model):
            table, columns = Table(old.data, old.schema, old.index), old.adapter.offsets
            places = (columns.offset, columns.exposure) if columns else (None, None)
            roles = tuple(None if at is None else old.schema.names[at] for at in places)
            new, rule = self._bind(model, table, old.units, old.label, Notes(), roles), None
            if old.given_threshold is not None:
                label = choose_label(new.adapter, old.given_threshold.label)
                rule = read_threshold(new.adapter, old.given_threshold.value, label)
            self._bound = replace(
                new,
                reordered=old.reordered or new.reordered,
                weights=old.weights,
                kept=old.kept,
                given_threshold=rule,
            )
            self._snapshot = Snapshot.of(model)
        return self._bound

    @property
    def model(self) -> Any:
        return self._bound.adapter.model

    @property
    def units(self) -> str:
        return self._bound.units

    @property
    def label(self) -> Any:
        """The class or output that is explained; None if there is no choice, or none was made."""
        return self._bound.label

    @property
    def labels(self) -> tuple[Any, ...]:
        """Every class or output that `label` may be."""
        return self._current().adapter.labels

    @property
    def threshold(self) -> float | None:
        """The probability of `label`, or the amount, above which the model decides for it.

        None if there is no such number, or the model decides by a rule that whyfit cannot read.
        """
        return threshold_of(self._current())

    @property
    def features(self) -> tuple[str, ...]:
        """The column names, in the order of every result's arrays."""
        return (self._sparse or self._current().schema).names

    def predict(self, X: Any) -> Floats:
        """One number for each row of `X`, in the predictor's units."""
        model, values = rows_to_predict(bind(self, corner=True), X)
        return model.predict(values)

    def decide(self, X: Any) -> Array:
        """The class that each row of `X` gets, at the threshold in force.

        For a regressor with a threshold, it is whether the prediction is above that.
        """
        model, values = rows_to_predict(bind(self, corner=True), X)
        if classes := model.adapter.classes:
            return np.asarray(np.asarray(classes)[decided_classes(model, values)])
        return decided_for(model, values)

    def replace(
        self, *, units: str | None = None, label: Any = None, threshold: float | None = None
    ) -> "Predictor":
        """The same model and data, in other units, for another label or at another threshold.

        Another label alone leaves every decision as it is.
        """
        bound, other = self._current(), copy.copy(self)
        bound = bound.in_units(units or bound.units, label)  # type: ignore[arg-type]
        if (rule := read_threshold(bound.adapter, threshold, bound.label)) is not None:
            bound = replace(bound, given_threshold=rule, cache={})  # which may hold decisions
        other._bound = bound
        return other

    def __sub__(self, other: "Predictor") -> "Predictor":
        """``p - q``: a predictor of the difference, in the units and for the label of both.

        Its reference rows are `p`'s, joined to any further columns that `q` takes.
        """
        if not isinstance(other, Predictor):
            return NotImplemented
        from whyfit._predictor.difference import DifferencePredictor  # which extends this class

        return DifferencePredictor(self, other)

    def __getstate__(self) -> dict[str, Any]:
        bound = replace(self._current(), cache={})
        return {"_bound": bound, "_stated": self._stated, "_sparse": self._sparse}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._snapshot = Snapshot.of(self.model)

    def __repr__(self) -> str:
        label = "" if not self.labels else f", label={self.label!r} of {listing(self.labels)}"
        rows = (self._sparse.matrix if self._sparse else self._bound.data).shape[0]
        size = f"{counted(rows, 'row')} x {counted(len(self.features), 'column')}"
        more, columns = "", self._bound.adapter.offsets
        for role in ("offset", "exposure"):
            if (at := getattr(columns, role, None)) is not None:
                more += f", {role}={self.features[at]!r}"
        more += ", weighted" * ((self._sparse or self._bound).weights is not None)
        more += f", {rule}" if (rule := self._bound.given_threshold) else ""
        return f"Predictor({model_name(self.model)}, {size}, units={self.units!r}{label}{more})"


def bind(p: Predictor, *, corner: bool = False) -> BoundModel:
    """The predictor's model, with fresh notes and a fresh tally, for one call of a method.

    A large sparse matrix is refused, unless the caller knows that `data` is only a `corner` of it.
    """
    if not isinstance(p, Predictor):
        raise TypeError(
            f"Expected a whyfit.Predictor; got {type(p).__name__}. "
            "Wrap the model first: whyfit.Predictor(model, X_train)."
        )
    if p._sparse is not None and not corner:
        raise p._sparse.refusal()
    bound = p._current()
    return replace(bound, notes=Notes(bound.notes), sent=Tally(), given=[])


class Snapshot(NamedTuple):
    """The objects in a model's attributes. A new fit or setting puts others in their place.

    Agreement on the rows at hand cannot tell: two trees often give one row the same answer.
    """

    held: list[Any]  # so that no newer object can take over an address
    states: list[Any]  # what changes in place: the threshold, and a booster's rounds or scale

    @classmethod
    def of(cls, model: Any) -> "Snapshot":
        model = getattr(model, "__self__", model)  # a method, such as predict_proba
        snapshot = cls([], [set_threshold(model)])
        snapshot.add(model)
        if is_a(model, "Booster", library="xgboost"):
            snapshot.states.append(_score_of_gaps(model))
        return snapshot

    def matches(self, model: Any) -> bool:
        now = self.of(model)
        alike = now.states == self.states and len(now.held) == len(self.held)
        return alike and all(map(operator.is_, now.held, self.held))

    def add(self, model: Any) -> None:
        if not ((library := booster_library(model)) or is_a(model, "BaseEstimator")):
            return
        own = vars(model).copy()
        if not is_stock(model):  # the user's code may keep a count or a log of its calls
            own = {name: part for name, part in own.items() if _is_watched(name)}
        self.held.extend([model, *own.values()])
        for name, part in own.items():
            if type(part) is list and _is_watched(name):  # which a warm start extends
                self.held.extend(part)
        if library == "catboost":
            self.states.append(model.get_scale_and_bias())
        elif is_a(model, "Booster", library="xgboost"):
            self.states.append((model.num_boosted_rounds(), model.attr("best_iteration")))
        elif is_a(model, "Booster", library="lightgbm"):
            self.states.append(lightgbm_trees.rounds(model))
        for inner in _within(model):
            self.add(inner)


def _score_of_gaps(booster: Any) -> bytes:
    """A native booster's `load_model` changes no attribute, but this takes a leaf of every tree."""
    try:
        row = np.full((1, booster.num_features()), np.nan)
        return bytes(booster.inplace_predict(row, predict_type="margin", validate_features=False))
    except ValueError:  # a linear booster, or one that is not fitted
        return bytes(booster.save_raw()) if booster.num_boosted_rounds() else b""


def _is_watched(name: str) -> bool:
    return "_" in (name[0], name[-1]) or name in ("weights", "missing")


def _within(model: Any) -> list[Any]:
    """The parts that can be fitted or set from outside, as a blend's frozen members can."""
    own = vars(model)
    if "_Booster" in own:
        return [own["_Booster"]]
    if is_a(model, "FrozenEstimator", "FixedThresholdClassifier"):
        return [model.estimator, own.get("estimator_")]
    if is_a(model, "Pipeline", "FeatureUnion", "ColumnTransformer"):
        lists = (own.get(name, ()) for name in ("steps", "transformer_list", "transformers_"))
        return [entry[1] for entries in lists for entry in entries]
    if is_a(model, "BaseSearchCV"):
        return [own.get("best_estimator_")]
    return [] if is_a(model, "BaseEnsemble") else members_of(model)
