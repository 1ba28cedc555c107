"""The public wrapper around a model and its reference data."""

import copy
from dataclasses import replace
from typing import Any

from whyfit._arrays import Floats
from whyfit._checks import Notes, counted, listing
from whyfit._model import recognise
from whyfit._model.adapter import ROWS_TRIED
from whyfit._model.bound import BoundModel, Tally
from whyfit._model.columns import as_trained
from whyfit._model.snapshot import Snapshot
from whyfit._model.units import choose_label, choose_units, model_name
from whyfit._table import Table, read_table


class Predictor:
    """A fitted model and a table of reference rows: the first argument of every method.

    A predictor gives one number per row, in stated units.

    Parameters
    ----------
    model
        A fitted estimator, Pipeline or booster, or a function from a table to one number per row.
        It is called with the container, dtypes and category order of `data`. If it is fitted again,
        the predictor follows it, in the same units and for the same label.
    data
        Rows like those the model was trained on, usually the training table: a pandas, polars or
        Arrow frame, or a 2-D array. They are the default background.
    units
        - ``"prediction"``: what ``predict`` or the function returns. For a classifier, 1 where it
          predicts `label` and 0 elsewhere.
        - ``"probability"``: the probability of `label`.
        - ``"log_odds"``: the logit of that probability.
        - ``"raw"``: the score before the link.

        The default is the scale on which the model's parts add up. For a function that returns one
        number, `units` states what that number is.
    label
        The class or output to explain. A binary model defaults to its second class.
    categorical
        Numeric columns whose numbers are only labels.
    feature_names
        Names for the columns of an array.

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

    __module__ = "whyfit"

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        units: str | None = None,
        label: Any = None,
        categorical: Any = None,
        feature_names: Any = None,
    ) -> None:
        table = read_table(data, categorical=categorical, feature_names=feature_names)
        self._stated = units  # which say what a function returns
        self._attach(model, table, units, label)

    def _attach(
        self, model: Any, given: Table, units: Any, label: Any, reordered: bool = False
    ) -> None:
        table, notes = as_trained(model, given), Notes()
        sample = table.schema.decode(table.values[:ROWS_TRIED])
        adapter = recognise.adapt(model, sample, self._stated, notes)
        names = table.schema.names
        kept = sorted(names, key=given.schema.position) if given.schema.named else []
        self._bound = BoundModel(
            adapter,
            table.schema,
            table.values,
            choose_units(adapter, units),
            choose_label(adapter, label),
            notes,
            index=table.index,
            reordered=reordered or (given.schema.named and list(names) != kept),
        )
        self._snapshot = Snapshot.of(model)

    def _current(self) -> BoundModel:
        """The bound model, made anew if what was read from the model is out of date."""
        old = self._bound
        if not self._snapshot.matches(self.model):
            table = Table(old.data, old.schema, old.index)
            self._attach(self.model, table, old.units, old.label, old.reordered)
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
    def features(self) -> tuple[str, ...]:
        """The column names, in the order of every result's arrays."""
        return self._current().schema.names

    def predict(self, X: Any) -> Floats:
        """One number for each row of `X`, in the predictor's units."""
        model, table = bind(self).read(X)
        return model.predict(table.values)

    def replace(self, *, units: str | None = None, label: Any = None) -> "Predictor":
        """The same model and data, in other units or for another label."""
        bound, other = self._current(), copy.copy(self)
        other._bound = bound.in_units(units or bound.units, label)  # type: ignore[arg-type]
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {"_bound": replace(self._current(), cache={}), "_stated": self._stated}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._snapshot = Snapshot.of(self.model)

    def __repr__(self) -> str:
        label = "" if not self.labels else f", label={self.label!r} of {listing(self.labels)}"
        size = f"{counted(len(self._bound.data), 'row')} x {counted(len(self.features), 'column')}"
        return f"Predictor({model_name(self.model)}, {size}, units={self.units!r}{label})"


def bind(p: Predictor) -> BoundModel:
    """The predictor's model, with fresh notes and a fresh tally, for one call of a method."""
    if not isinstance(p, Predictor):
        raise TypeError(
            f"Expected a whyfit.Predictor; got {type(p).__name__}. "
            "Wrap the model first: whyfit.Predictor(model, X_train)."
        )
    bound = p._current()
    return replace(bound, notes=Notes(bound.notes), sent=Tally(), given=[])
