"""The predictor that the flags describe, and the rows that it is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from whyfit._arrays import Floats
from whyfit._checks import counted, listing, suggestion
from whyfit._cli.flags import Flags
from whyfit._linear.table.base import TableModel
from whyfit._predictor.decisions import is_event
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import unwrap
from whyfit._results.attribution import Attribution
from whyfit._server.notices import Explains
from whyfit._shapley.explainer.explainer import Explainer
from whyfit._shapley.request import Request
from whyfit._shapley.routes import Options, Routes
from whyfit._shapley.tree_shap import training_counts
from whyfit._table import Table, read_table
from whyfit._table.files.values import number

_FEWEST_AS_OWN_REFERENCE = 20
BACKGROUND_CURE = "Name rows to compare with, such as the training table, with --background."


class Sample(NamedTuple):
    frame: Any
    lengths: list[int]  # of the whole table's parts
    weights: Floats | None = None


class Reference(NamedTuple):
    """What rows are compared with. Only "this file" makes one row's values depend on others."""

    predictor: Predictor
    source: Literal[
        "background", "training rows", "training summaries", "training counts", "this file"
    ]
    sentence: str
    counted: Predictor | None = None  # for training counts

    @property
    def made_up(self) -> bool:
        return self.source == "training summaries"

    @property
    def has_rows(self) -> bool:
        """Whether the predictor's rows stand for the population, whatever DATA holds."""
        return self.source in ("background", "training rows", "training summaries")

    def routes(self, options: Options) -> Routes:
        """What explains every part of a file, for one label or all."""
        if self.counted is None:
            return Routes(self.predictor, options)
        return _ByCounts(self.counted, replace(options, removal="tree_path"))

    def explainer(self, options: Options) -> Explains:
        """The same answers, made ready for one request at a time."""
        if self.counted is None:
            return Explainer(self.predictor, **vars(options))
        try:
            return Explainer(self.counted, **vars(replace(options, removal="tree_path")))
        except ValueError:  # the trees add up in other units, or only CatBoost has the counts
            return ByRoutes(self.routes(options))


class ByRoutes:
    """Routes that are called as an `Explainer` is."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes

    def __call__(self, X: Any) -> Attribution:
        return self._routes.explain(X)

    def by_label(self, X: Any) -> dict[Any, Attribution]:
        return self._routes.by_label(X)


class _ByCounts(Routes):
    """Training counts, which are also carried into units in which the trees do not add up."""

    def _one_label(self, request: Request) -> Attribution:
        p, own = self._p.replace(label=request.model.label), self.options
        why = training_counts.shapley(p, request.table, own.groups, own.random_state)
        notes = tuple(dict.fromkeys([*request.model.notes, *why.provenance.notes]))
        return replace(why, provenance=replace(why.provenance, notes=notes))


def reference(model: Any, data: Sample, flags: Flags, background: Sample | None) -> Reference:
    """The first that exists: the background, the model's own record of its training, the file."""
    if background is not None and flags.background is not None:
        p = predictor(model, background.frame, flags, background.weights)
        return Reference(p, "background", _compared_with(background, flags.background.name))
    chain = unwrap(model)
    own = isinstance(chain.final, TableModel) and not chain.steps
    if own and (rows := chain.final._reference()) is not None:
        if not rows.schema.named:
            rows = rows.to_frame().set_axis(read_table(data.frame).schema.names, axis=1)
        return Reference(
            predictor(model, rows, flags),
            "training summaries",
            "Rows are compared with the model's training rows, from summaries saved with it.",
        )
    p = predictor(model, data.frame, flags, data.weights)
    if _has_counts(p):
        sentence = "Rows are compared with the model's training rows, by the counts in its trees."
        if not bind(p).offsets:
            return Reference(p, "training counts", sentence, p)
        # The trees do not count offsets, and the file's mean would tie each row to the others.
        sentence += " An exposure is compared with 1, and an offset with 0."
        bound = bind(p)
        rows = bound.data.copy()
        rows[:, bound.offsets] = [at == bound.exposure for at in bound.offsets]
        counted_p = predictor(model, Table(rows, bound.schema), flags)
        return Reference(p, "training counts", sentence, counted_p)
    usual = replace(flags, units=None)
    if flags.units is not None and _has_counts(predictor(model, data.frame, usual)):
        raise ValueError(
            f"The model's training counts give no values in {flags.units} units; leave --units "
            f"out. Or: {BACKGROUND_CURE}"
        )
    if len(data.frame) < _FEWEST_AS_OWN_REFERENCE:
        raise ValueError(
            f"The model keeps no record of its training rows, and {flags.data.name} has too few "
            f"to stand in for them: {counted(len(data.frame), 'row')}. {BACKGROUND_CURE}"
        )
    sentence = (
        f"{_compared_with(data, 'the file itself')} The model keeps no usable record of its "
        f"training rows, so a row's values depend on the others in the file. {BACKGROUND_CURE}"
    )
    return Reference(p, "this file", sentence)


def _has_counts(p: Predictor) -> bool:
    try:
        training_counts.find_scores(p.replace(label=p.labels[0]) if _needs_label(p) else p)
    except Unreadable:
        return False
    return True


def _compared_with(sample: Sample, source: str) -> str:
    rows = counted(total := sum(sample.lengths), "row")
    if len(sample.frame) < total:
        rows = f"{len(sample.frame):,} rows drawn at random from the {total:,}"
    average = "average" if sample.weights is None else "weighted average"
    return f"Rows are compared with the {average} of {rows} of {source}."


def predictor(model: Any, data: Any, flags: Flags, weights: Floats | None = None) -> Predictor:
    offsets: dict[str, Any] = {"offset": flags.offset, "exposure": flags.exposure}
    p = Predictor(model, data, units=flags.units, sample_weight=weights, **offsets)
    p = p if flags.label is None else p.replace(label=find_label(p.labels, flags.label))
    value = stated_threshold(flags, p.labels, p.labels == bind(p).adapter.classes != ())
    return p if value is None else p.replace(threshold=value)


def stated_threshold(flags: Flags, labels: Sequence[Any], has_classes: bool) -> float | None:
    if flags.threshold is None:
        return None
    if flags.label is None and labels and not is_event(labels):
        raise ValueError(f"--threshold is the probability of one class. {which_label(labels)}")
    value = number(flags.threshold.strip(), flags.decimal or ".")
    if value is None or (has_classes and not 0 < value < 1):
        raise ValueError(
            "--threshold must be a probability between 0 and 1, such as 0.08 or 8%, or an amount "
            f"for a model of amounts; got {flags.threshold!r}."
        )
    return value


def which_label(labels: Sequence[Any]) -> str:
    return f"Say which with --label: one of {listing(labels, 20)}."


def find_label(labels: Sequence[Any], given: str, flag: str = "--label") -> Any:
    if not labels:
        raise ValueError("--label does not apply: this model predicts an amount. Leave it out.")
    by_text = {str(label).casefold(): label for label in labels}
    by_text |= {str(label): label for label in labels}
    for text in (given, given.casefold(), f"{given}.0"):
        if text in by_text:
            return by_text[text]
    raise ValueError(f"{flag}: there is no class {given!r}. {suggestion(given, labels)}")


def _needs_label(p: Predictor) -> bool:
    return bool(p.labels) and p.label is None


def require_label(p: Predictor, other_way: str = "") -> None:
    if _needs_label(p):
        choices = listing(p.labels, 20)
        raise ValueError(f"Say which to explain with --label: one of {choices}.{other_way}")
