"""`to_sql`, and the columns that it adds to a table."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from whyfit import _checks
from whyfit._masking.background import read_background
from whyfit._masking.players import players_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._sql.columns import Columns
from whyfit._sql.dialects import DIALECTS, Dialect
from whyfit._sql.query import Query, case, joined
from whyfit._sql.reasons import Request, reason_codes
from whyfit._sql.terms import terms_of
from whyfit._table import Table

if TYPE_CHECKING:
    from whyfit._additive.card import ScorecardFit
    from whyfit._linear.table.base import TableModel
    from whyfit._linear.table.record import TableFit

_MOST_REASONS = 20
_EXP_OVERFLOWS, _EXP_VANISHES = math.log(sys.float_info.max), -700.0


def to_sql(
    model: "TableModel[Any]",
    read: Callable[[Any], Table],
    table: Any,
    dialect: str,
    prefix: str,
    reasons: int,
    **options: Any,
) -> str:
    """`TableModel.to_sql` describes the options. `read` encodes rows as the model does."""
    fit, sql = model._fitted(), DIALECTS[_checks.one_of("dialect", dialect, tuple(DIALECTS))]
    source, ask = _table_name(sql, table), _request(model, read, reasons, **options)
    query, terms = Query(sql), terms_of(fit)
    columns = Columns(query, fit.schema)
    addends = [[columns.term(term, at) for term in terms] for at in range(len(fit.intercept))]
    codes = []
    if ask is not None:
        addends[ask.score] = named = [query.let("term", own) for own in addends[ask.score]]
        codes = reason_codes(columns, terms, named, fit.intercept[ask.score], ask)
    refused = [(condition, "NULL") for condition in columns.refused()]
    sums = (
        joined(" + ", [sql.literal(i), *own]) for i, own in zip(fit.intercept, addends, strict=True)
    )
    scores = [query.let("score", case(refused, total)) for total in sums]
    outputs, texts = _outputs(query, fit, scores), {"prediction"} if len(scores) > 1 else set()
    scores = [outputs["score"]] if "points" in outputs else scores
    if ask is not None:
        told = f"{scores[0]} IS NOT NULL"
        if options["threshold"] is not None:
            told = (
                f"{_answer(query, fit, scores, ask)} > {sql.literal(float(options['threshold']))}"
            )
        for rank, code in enumerate(codes, 1):
            outputs[f"reason_code_{rank}"] = case([(told, code)])
            texts.add(f"reason_code_{rank}")
    names = _output_names(sql, list(outputs), prefix, fit.schema.names)
    by_name = {names[key]: expression for key, expression in outputs.items()}
    return query.select(source, by_name, {names[key] for key in texts})


def _table_name(sql: Dialect, table: Any) -> str:
    parts = [table] if isinstance(table, str) else table
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(p, str) for p in parts)):
        raise TypeError(
            f"table must be a name, or a tuple such as ('analytics', 'applicants'); got {table!r}."
        )
    return ".".join(map(sql.name, parts))


def _request(
    model: "TableModel[Any]",
    read: Callable[[Any], Table],
    reasons: int,
    direction: str,
    **options: Any,
) -> Request | None:
    _checks.one_of("direction", direction, ("both", "raises", "lowers"))
    if not (top := _checks.whole_number("reasons", reasons, minimum=0)):
        given = [name for name, value in options.items() if value is not None]
        if given := given + ["direction"] * (direction != "both"):
            raise ValueError(f"{given[0]} is for reason codes; pass reasons=4, or leave it out.")
        return None
    if top > _MOST_REASONS:
        raise ValueError(f"reasons can be at most {_MOST_REASONS} in SQL; got {top}.")
    background = options["background"]
    is_own = background is None or isinstance(background, str)
    if (rows := model._reference() if is_own else background) is None:
        raise ValueError(
            "The model's file holds no summary of its training rows, which reasons are measured "
            "against. Pass those rows as background=, or fit it again."
        )
    label, fit = options["label"], model._fitted()
    if label is None and hasattr(fit, "good"):  # a scorecard's reasons are what costs points
        label = fit.classes.tolist()[1 - fit.good]
    bound = bind(Predictor(model, rows, label=label, threshold=options["threshold"]))
    if (classes := bound.adapter.classes) and bound.label is None:
        raise ValueError(
            f"Reasons are for one class; say which with label=: one of {_checks.listing(classes)}."
        )
    reference = read_background(bound, background if is_own else None, 0)[1]
    at = classes.index(bound.label) if classes else 0
    score, sign = (0, 2 * at - 1) if len(classes) == 2 else (at, 1)
    values = read(Table(reference.rows, bound.schema).decode()).values
    players = players_of(bound, options["groups"])
    return Request(top, direction, score, sign, values, players, options["wording"])


def _exp(sql: Dialect, power: str) -> str:
    """PostgreSQL raises an error where the result overflows or underflows."""
    high, low = sql.literal(_EXP_OVERFLOWS), sql.literal(_EXP_VANISHES)
    ends = [(f"{power} > {high}", sql.infinity), (f"{power} < {low}", sql.literal(0.0))]
    return case(ends, f"EXP({power})")


def _probabilities(query: Query, scores: Sequence[str]) -> list[str]:
    """Of each class. They are named only where they are used."""
    sql = query.dialect
    if len(scores) == 1:
        return [f"1 / (1 + {_exp(sql, power)})" for power in (scores[0], f"-{scores[0]}")]
    top = query.let("top", joined(", ", scores, sql.greatest))
    odds = [query.let("odds", _exp(sql, f"{score} - {top}")) for score in scores]
    total = query.let("total", joined(" + ", odds))
    return [f"{own} / {total}" for own in odds]


def _answer(
    query: Query, fit: "TableFit", scores: Sequence[str], ask: Request | None = None
) -> str:
    """The amount, or the probability of the class that the reasons are for."""
    if fit.classes is None:
        return _exp(query.dialect, scores[0]) if fit.power else scores[0]
    at = 1 if ask is None else ask.score if len(scores) > 1 else int(ask.sign > 0)
    return _probabilities(query, scores)[at]


def _outputs(query: Query, fit: "TableFit", scores: Sequence[str]) -> dict[str, str]:
    sql = query.dialect
    if len(scores) == 1:
        points = {}
        if hasattr(card := cast("ScorecardFit", fit), "even_points"):
            even, unit = sql.literal(card.even_points), sql.literal(card.points_per_unit)
            points["points"] = query.let(
                "points", f"CAST(ROUND({even} + {unit} * {scores[0]}) AS INTEGER)"
            )
            # As in Python, rows with the same points get the very same score.
            scores = [query.let("score", f"({points['points']} - {even}) / {unit}")]
        answer = "prediction" if fit.classes is None else "probability"
        return {"score": scores[0], answer: _answer(query, fit, scores), **points}
    assert fit.classes is not None
    classes = [own if type(own) in (int, float) else str(own) for own in fit.classes.tolist()]
    top = query.let("top", joined(", ", scores, sql.greatest))
    likeliest = zip((f"{s} = {top}" for s in scores), map(sql.literal, classes), strict=True)
    names = [f"{kind}_{own}" for kind in ("score", "probability") for own in classes]
    outputs = dict(zip(names, [*scores, *_probabilities(query, scores)], strict=True))
    return outputs | {"prediction": case(likeliest)}


def _output_names(
    sql: Dialect, keys: Sequence[str], prefix: str, inputs: Sequence[str]
) -> dict[str, str]:
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be text, such as 'model_'; got {prefix!r}.")
    taken = {sql.fold(name): name for name in inputs}
    for name in (prefix + key for key in keys):
        if len(name.encode()) > sql.longest_name:
            raise ValueError(
                f"{sql.title} would cut the new column {name!r} to {sql.longest_name} bytes; "
                "shorten the prefix, or the names of the classes."
            )
        if (other := taken.get(sql.fold(name))) is not None:
            cure = "Name the new columns apart with prefix='model_'."
            cure = cure if other in inputs else "Rename one of the classes before fitting."
            raise ValueError(f"The query would add {name!r} beside the column {other!r}. {cure}")
        taken[sql.fold(name)] = name
    return {key: sql.name(prefix + key) for key in keys}
