"""How good a model's predictions are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Ints
from whyfit._checks import counted, one_of
from whyfit._performance.metrics import DIRECTIONS
from whyfit._performance.segments import ALL
from whyfit._performance.tables import COLUMNS, SWAPS
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import ROWS_SHOWN, Result, frozen
from whyfit._table import make_frame, show_number

_KINDS = ("value", "guess", "gain", "against", "difference")
_NOT_IN_FRAME = ("guess_low", "guess_high", "gain", "gain_low", "gain_high")
_HEADS = {"guess": "constant guess", "against": "challenger"}
_AT_A_GLANCE = ("auc", "r2", "actual_to_expected", "coverage", "decision_rate")


def columns_of(kind: str) -> tuple[str, str, str]:
    """The names of a figure and of the ends of its interval."""
    return (kind, "low", "high") if kind == "value" else (kind, f"{kind}_low", f"{kind}_high")


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = self.texts()
        return value if np.isnan(self.low) else f"{value} ({low} to {high})"

    def texts(self) -> list[str]:
        return [self.like(one) for one in self]

    def like(self, number: float) -> str:
        """With as many decimals as show two digits of the interval's width."""
        width = self.high - self.low
        if not (width > 1e-6 and max(map(abs, (*self, number))) < 1e15):
            return show_number(number, 3)
        if abs(self.value) < 10:  # a wide interval must not round an R² of 0.3 to 0
            width = min(width, 1.0)
        decimals = max(1 - int(np.floor(np.log10(width))), 0)
        return f"{round(number, decimals) + 0.0:,.{decimals}f}"


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Result):
    """A model's metrics with 95% intervals, on all rows and in each segment.

    A figure that the rows cannot give, such as the AUC of one class, is NaN. Each table has a
    column ``segment``. With ``against``, the calibration, curve and confusion also have ``model``.
    A table that does not apply is None.

    Attributes
    ----------
    metrics, main
        The names of the metrics, and of the one that suits the model best.
    segments, by
        ``"all"`` and then each segment's name; and the column that they are of, if any.
    swapped
        With ``against``, the positions in ``X`` of the rows that only the ``"model"`` decides for
        the label, and of those that only ``"against"`` does.
    """

    metrics: tuple[str, ...]
    segments: tuple[str, ...]
    main: str
    by: str | None
    swapped: Mapping[str, Ints]
    provenance: Provenance
    _figures: Mapping[str, Array]  # each [segments, metrics]
    _tables: Mapping[str, Mapping[str, Array]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "swapped", frozen(self.swapped))
        object.__setattr__(self, "_figures", frozen(self._figures))
        object.__setattr__(self, "_tables", {k: frozen(t) for k, t in self._tables.items()})

    def get(self, metric: str, segment: str = ALL, *, of: str = "value") -> Interval:
        """One figure, as a named tuple of ``value``, ``low`` and ``high``.

        `of` may also be ``"guess"``, ``"against"``, or the model's figure less one of those two:
        ``"gain"`` or ``"difference"``, whose intervals are paired.
        """
        row = self.segments.index(one_of("segment", str(segment), self.segments))
        column = self.metrics.index(one_of("metric", metric, self.metrics))
        names = columns_of(one_of("of", of, (kind for kind in _KINDS if kind in self._figures)))
        return Interval(*(float(self._figures[name][row, column]) for name in names))

    def to_frame(self) -> Any:
        """A row for each segment and metric: value, low, high, rows, and the constant guess.

        ``against`` adds its figure, and the model's less that as ``difference``, with intervals.
        """
        count = len(self.metrics)
        own = {name: cells.ravel() for name, cells in self._figures.items()}
        first = {
            "segment": [name for name in self.segments for _ in self.metrics],
            "metric": list(self.metrics) * len(self.segments),
            **{name: own.pop(name) for name in columns_of("value")},
            "rows": self._lines("sizes", segment=None)["rows"].repeat(count),
        }
        return make_frame(first | {n: cells for n, cells in own.items() if n not in _NOT_IN_FRAME})

    @property
    def sizes(self) -> Any:
        """Each segment's rows, its share of the weight, and its mean prediction and outcome."""
        return self._frame("sizes")

    @property
    def calibration(self) -> Any:
        """The expected and actual means in up to ten bands of rows with a similar prediction.

        They are per unit of any exposure. With many classes they are of the likeliest class.
        """
        return self._frame("calibration")

    @property
    def curve(self) -> Any:
        """Points of the ROC and lift curves, as a share of the rows is flagged from the top.

        For amounts, ``recall`` is the share of the actual total that those rows have.
        """
        return self._frame("curve")

    @property
    def confusion(self) -> Any:
        """Rows and weight by actual and decided class, and their share of that actual class."""
        return self._frame("confusion")

    @property
    def swaps(self) -> Any:
        """The swap set: rows by which model decides for the label, and how many really have it."""
        return self._frame("swaps")

    def plot(self, *, kind: str | None = None, ax: Any = None, metric: str | None = None) -> Any:
        """Draw the result, and return the axes.

        Parameters
        ----------
        kind
            ``"segments"``, ``"calibration"``, ``"roc"``, ``"lift"``, ``"confusion"`` or
            ``"swaps"``. The default is the segments if there are any, else the first that applies.
        metric
            The one that ``"segments"`` shows. By default it is the AUC, or else `main`.
        """
        from whyfit._performance.plot import draw

        return draw(self, kind, metric, ax)

    @property
    def _is_paired(self) -> bool:
        return "against" in self._figures

    def _frame(self, kind: str) -> Any:
        return make_frame(self._tables[kind]) if kind in self._tables else None

    def _lines(
        self, kind: str, segment: str | None = ALL, model: str = "model"
    ) -> dict[str, Array]:
        """The columns of a table, for one model and one segment or every one."""
        table = self._tables[kind]
        kept = np.ones(len(table["segment"]), bool) & (table.get("model", model) == model)
        kept &= segment is None or table["segment"] == segment
        return {name: cells[kept] for name, cells in table.items()}

    def _heading(self) -> str:
        rows = counted(int(self._lines("sizes")["rows"][0]), "row")
        text = f"Performance on {rows}" + f" by {self.by}" * bool(self.by) + ", with 95% intervals"
        if self.provenance.decision and "decision_rate" in self.metrics:
            text += f"\nA row is flagged at a {self.provenance.decision}."
        if self._is_paired and not np.isnan((gap := self.get(self.main, of="difference")).low):
            gains = gap.low > 0 if DIRECTIONS.get(self.main) == 1 else gap.high < 0
            how = "not clearly better or worse" if gap.low <= 0 <= gap.high else "worse"
            text += (
                f"\nBy {self.main}, the model is {'better' if gains else how} than the challenger: "
                f"its figure less the challenger's is {gap}."
            )
        if "swaps" in self._tables:
            lines = self._lines("swaps")
            for cell, who in (("model", "the model"), ("against", "the challenger")):
                count, actual = (lines[name][SWAPS.index(cell)] for name in ("rows", "actual"))
                text += f"\n{counted(int(count), 'row')} flagged by {who} alone"
                text += "." if np.isnan(actual) else f", {actual:.1%} of them rightly."
        return text

    def _largest(self, count: int) -> list[str]:
        """The segments with most weight, in their own order and without the one of all rows."""
        shares = self._lines("sizes", segment=None)["share"][1:]
        return [self.segments[at + 1] for at in np.sort(np.argsort(-shares, kind="stable")[:count])]

    def _overview(self) -> Mapping[str, Any]:
        def shown(metric: str, segment: str, of: str = "value", ends: bool = True) -> str:
            found = self.get(metric, segment, of=of)
            if np.isnan(found.value):
                return ""
            # A figure without its interval has the decimals of the model's, which it stands beside.
            return str(found) if ends else self.get(metric, segment).like(found.value)

        if self.by is None:
            kinds = {"value": True, "guess": False}
            kinds |= {"against": False, "difference": True} if self._is_paired else {}
            each = {k: [shown(n, ALL, k, ends) for n in self.metrics] for k, ends in kinds.items()}
            return {"metric": self.metrics, **{_HEADS.get(k, k): own for k, own in each.items()}}
        names = [name for name in _AT_A_GLANCE if name in self.metrics]
        names = names if "auc" in names else [self.main, *(n for n in names if n != "r2")]
        names += [name for name in ("log_loss", "accuracy") if name in self.metrics]
        # A long list is cut short, so the largest segments must not be left to the alphabet.
        segments = list(dict.fromkeys([ALL, *self._largest(ROWS_SHOWN - 1), *self.segments]))
        each = {
            name: [shown(name, segment) for segment in segments]
            for name in names[: 2 if self._is_paired else 3]
        }
        if self._is_paired:
            gaps = [shown(self.main, segment, "difference") for segment in segments]
            each[f"{self.main} less the challenger's"] = gaps
        rows = dict(zip(self.segments, self._lines("sizes", segment=None)["rows"], strict=True))
        return {"segment": segments, "rows": [rows[segment] for segment in segments], **each}


def _check(found: Performance) -> None:
    kinds = _KINDS if found._is_paired else _KINDS[:3]
    needed = {name for kind in kinds for name in columns_of(kind)}
    require(set(found._figures) == needed, "a figure is missing")
    require(all(own.dtype.kind == "f" for own in found._figures.values()), "a figure is no number")
    require(found.main in found.metrics and found.segments[0] == ALL, "a name is missing")
    require("sizes" in found._tables and set(found._tables) <= set(COLUMNS), "a table is missing")
    for kind, table in found._tables.items():
        texts = {"segment", "model", "flagged_by", *["actual", "decided"] * (kind == "confusion")}
        require(set(table) - {"model"} == {"segment", *COLUMNS[kind]}, f"{kind} lacks a column")
        shapes = {cells.shape for cells in table.values()}
        require(len(shapes) == 1 and len(shapes.pop()) == 1, f"{kind} is ragged")
        sound = all((own.dtype.kind == "U") == (name in texts) for name, own in table.items())
        require(sound, f"{kind} has a column of the wrong type")
    named = tuple(found._lines("sizes", segment=None)["segment"])
    require(named == found.segments, "a segment has no size")
    if "swaps" in found._tables:
        require(tuple(found._lines("swaps")["flagged_by"]) == SWAPS, "the swap set is incomplete")


record(
    Performance,
    "Performance",
    check=_check,
    metrics=Key(Texts, "m>0"),
    segments=Key(Texts, "s>0"),
    main=str,
    by=str | None,
    swapped=Mapping[str, Ints],
    provenance=Provenance,
    figures=Key(Mapping[str, Array], "_ s m", field="_figures"),
    tables=Key(Mapping[str, Mapping[str, Array]], field="_tables"),
)
