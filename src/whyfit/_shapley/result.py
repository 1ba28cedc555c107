"""Predictions shared among the features and their pairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted, one_of, whole_number
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record
from whyfit._records.result import beyond_rounding
from whyfit._results.attribution import LocalExplanation
from whyfit._table import Table, make_frame

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(LocalExplanation):
    """For each row, what every feature does alone and together with each other one.

    Indexing picks rows by position, and keeps the arrays three-dimensional.

    Attributes
    ----------
    features
        The ``d`` columns, or groups of columns.
    values, std_error
        ``[n, d, d]``, symmetric, in the predictor's units. A pair's effect stands half on each side
        of the diagonal, and a feature's own effect on it, so that ``values.sum(axis=2)`` gives the
        Shapley values. The error is zero where a value is exact.
    baseline, prediction
        ``[n]``: the average prediction over the background, and the model's own for the row.
    """

    def to_frame(self) -> Any:
        """Every pair once, strongest first, with both halves of its effect added up.

        ``feature`` and ``other_feature`` name the pair. ``importance`` is its mean absolute effect
        over the rows, and ``effect`` the mean with signs. ``std_error`` is the mean of the rows'
        own, which is an upper bound for either.
        """
        return make_frame(self._ranked())

    def plot(
        self, *, kind: str | None = None, ax: Any = None, max_features: int | None = None
    ) -> Any:
        """Draw the effects of one row, or their mean size over several, and return the axes.

        Parameters
        ----------
        kind
            ``"heatmap"`` (the default) of the features in the strongest pairs, or ``"bar"`` for
            those pairs, ranked.
        max_features
            How many features the heat map shows, or how many pairs the bars; 10 by default.
        """
        kind = one_of("kind", "heatmap" if kind is None else kind, ("heatmap", "bar"))
        count = _SHOWN if max_features is None else whole_number("max_features", max_features)
        draw = self._heatmap if kind == "heatmap" else self._bars
        return draw(count, len(self) == 1, ax)

    def _bars(self, count: int, single: bool, ax: Any) -> Any:
        from whyfit._plots.bars import bars

        top = {name: cells[:count] for name, cells in self._ranked().items()}
        title = "Joint effects" if single else "Mean size of joint effects"
        return bars(
            list(top["feature"] + " × " + top["other_feature"]),
            top["effect" if single else "importance"],
            axis=self.provenance.quantity,
            std_error=top["std_error"],
            signed=single,
            title=title if top["importance"].any() else "No features interact",
            ax=ax,
        )

    def _heatmap(self, count: int, single: bool, ax: Any) -> Any:
        from whyfit._shapley.plot import heatmap

        signed, sizes = self._effects()
        own = np.diag(sizes)
        # By each feature's strongest pair, so that both of its members are shown.
        shown = np.lexsort((-own, -(sizes - np.diag(own)).max(axis=1)))[:count]
        return heatmap(
            [self.features[at] for at in shown],
            (signed if single else sizes)[np.ix_(shown, shown)],
            measure=f"{'' if single else 'mean size of '}effect on the {self.provenance.quantity}",
            signed=single,
            among=len(self.features),
            ax=ax,
        )

    def _effects(self) -> tuple[Floats, Floats]:
        """The mean and mean size ``[d, d]`` of each feature's own effect, and each pair's whole."""
        whole = 2 - np.eye(len(self.features))
        sizes = whole * np.array([np.abs(row).mean(axis=0) for row in self.values.swapaxes(0, 1)])
        sizes = beyond_rounding(sizes)
        return np.where(sizes > 0, whole * self.values.mean(axis=0), 0.0), sizes

    def _ranked(self) -> dict[str, Any]:
        signed, sizes = self._effects()
        first, second = np.triu_indices(len(self.features), 1)
        order = np.argsort(-sizes[first, second], kind="stable")
        pairs, names = (first[order], second[order]), np.array(self.features, object)
        return {
            "feature": names[pairs[0]],
            "other_feature": names[pairs[1]],
            "importance": sizes[pairs],
            "effect": signed[pairs],
            "std_error": 2 * self.std_error.mean(axis=0)[pairs],
        }

    def _heading(self) -> str:
        return f"Interactions in {counted(len(self), 'row')}; units: {self.provenance.quantity}"

    def _overview(self) -> Mapping[str, Any]:
        ranked = self._ranked()
        overview = {"feature": ranked["feature"], "with": ranked["other_feature"]}
        if len(self) == 1:
            overview["joint effect"] = ranked["effect"]
        else:
            overview["mean size of joint effect"] = ranked["importance"]
        return overview if self.provenance.exact else overview | {"std_error": ranked["std_error"]}


record(
    Interactions,
    "Interactions",
    features=Key(Texts, "d>0"),
    values=Key(Floats, "n>0 d d"),
    std_error=Key(Floats, "n d d"),
    baseline=Key(Floats, "n"),
    prediction=Key(Floats, "n"),
    provenance=Provenance,
    _rows=Key(Table, "n _"),
)
