"""Offsets and exposures: columns that add to the raw score, as they are or as their logs.

Whatever a library calls it (``base_margin``, ``init_score``, ``baseline``, ``offset``), the model
then predicts ``inverse_link(raw score + offset)``. So one mechanism serves them all, also at the
end of a Pipeline or search, which would not hand the offset on. Only a model whose link whyfit
cannot invert is passed the offset itself.
"""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, differs
from whyfit._checks import Notes, listing
from whyfit._predictor.adapter import (
    ROWS_TRIED,
    Adapter,
    Offsets,
    Output,
    TableWithOffset,
    as_numbers,
    ask,
    model_name,
)
from whyfit._predictor.adapters import links, recognise
from whyfit._predictor.adapters.functions import both_classes
from whyfit._predictor.columns import as_trained, takes_column, trained_names
from whyfit._predictor.readers import offset_traces, probing
from whyfit._predictor.thresholds import Threshold, declared_threshold
from whyfit._predictor.wrappers import (
    booster_library,
    final_step,
    first_step,
    formula_of,
    is_a,
    is_statsmodels,
    overrides_predictions,
    owner_of,
    unwrap,
)
from whyfit._table import Schema, Table, show_number


def read_offsets(schema: Schema, offset: Any, exposure: Any) -> Offsets:
    """The columns that the user named, of a table whose every column goes to the model."""
    places: list[int | None] = []
    for role, name in (("offset", offset), ("exposure", exposure)):
        if np.ndim(name) and not isinstance(name, tuple):
            raise TypeError(
                f"{role} must name a column, which later rows carry too. Put the values in the "
                f"table, as with X.assign({role}=values), and pass {role}={role!r}."
            )
        at = None if name is None else schema.position(name, role)
        if at is not None and (own := schema.columns[at]).kind not in ("number", "integer"):
            raise ValueError(
                f"{role} must hold numbers, but {own.name!r} is a {own.kind}. Convert it."
            )
        places.append(at)
    if offset is not None and places[0] == places[1]:
        raise ValueError("offset and exposure name the same column; pass only one of them.")
    return Offsets(tuple(range(len(schema))), places[0], places[1])


def arranged(model: Any, given: Table, offset: Any, exposure: Any) -> tuple[Table, Offsets | None]:
    """Like `as_trained`, but the offset and exposure stay in the table, in their own places."""
    roles = _roles(model, given.schema, offset=offset, exposure=exposure)
    if not roles:
        return as_trained(model, given), None
    schema, asks = given.schema, _asks_for_offset(model) and not trained_names(first_step(model))
    apart = [at for at in roles.values() if asks or not takes_column(model, schema, at)]
    order = [at for at in range(len(schema)) if at not in apart]
    if not order:
        raise ValueError("data holds only the offset or exposure; add the model's own columns.")
    own = as_trained(model, given.select(order)).schema
    if schema.named:  # a bare array keeps its order, though it may get the model's names
        order = schema.positions(own.names)
    columns = dict(enumerate(schema.columns)) | dict(zip(order, own.columns, strict=True))
    kept = sorted(order + apart) if order == sorted(order) else order + apart
    schema = replace(own, columns=tuple(columns[at] for at in kept))
    table = Table(given.select(kept).values, schema, given.index)
    places = {role: kept.index(at) for role, at in roles.items()}
    offsets = Offsets(tuple(map(kept.index, order)), places.get("offset"), places.get("exposure"))
    offsets.terms(schema, table.values, "data")
    return table, offsets


def _roles(model: Any, schema: Schema, **named: Any) -> dict[str, int]:
    """The position of the offset and of the exposure, for those that there are."""
    own = {role: _own_column(model, role, schema) for role in named}
    found = read_offsets(schema, **own | {r: name for r, name in named.items() if name is not None})
    for role, name in own.items():
        if name is not None and schema.position(name, role) != getattr(found, role):
            raise ValueError(f"The model was fitted with {role}={name!r}; leave {role} out.")
    return {role: at for role in named if (at := getattr(found, role)) is not None}


def _own_column(model: Any, role: str, schema: Schema) -> Any:
    """whyfit's models of tables know their offset and exposure, and read them from the table."""
    steps, last = unwrap(model)
    if not is_a(last, "TableModel", library="whyfit") or getattr(last, role) is None:
        return None
    at, names = getattr(last._fitted().offsets, role), trained_names(last)
    if steps:  # which may make the column, or move it
        return names[at] if names and names[at] in schema.names else None
    return names[at] if names and schema.named else at


def _is_known(model: Any) -> bool:
    """Whether it is a library's model, and so does nothing with an offset unless it is told."""
    last = final_step(model)
    if booster_library(last) or is_statsmodels(last):
        return True
    return is_a(last, "BaseEstimator") and not overrides_predictions(model)


def _takes_offset(model: Any) -> bool:
    last = final_step(model)
    last = last.model if is_statsmodels(last) else last
    try:
        return "offset" in inspect.signature(getattr(last, "predict", last)).parameters
    except (TypeError, ValueError):  # compiled code may have no signature
        return False


def _asks_for_offset(model: Any) -> bool:
    """Whether it is the user's own code, with a parameter named ``offset``."""
    return not _is_known(model) and _takes_offset(model)


def _note_what_is_missing(adapter: Adapter, offsets: Offsets | None, notes: Notes) -> None:
    given = () if offsets is None else offsets.columns
    recorded = offset_traces.offsets_recorded(adapter.model)
    suspected = None if given else offset_traces.offset_suspected(adapter)
    if len(recorded) > len(given):
        claim = f"was fitted with an {' and an '.join(recorded)}"
        effect = "Its predictions leave that out, as if for one unit of exposure"
    elif suspected:
        claim = f"seems, from its first tree, to have been fitted with {suspected}"
        effect = "Without it, its predictions are not the expected totals"
        effect += ", nor even the rates" * (suspected == "base_margin")
    else:
        return
    notes.warn(
        f"The model {claim}, which the Predictor was not given. {effect}. Put the column in data, "
        "and name it with exposure= (or with offset=, if it is on the scale of the raw score)."
    )


def adapt(
    model: Any,
    table: Table,
    offsets: Offsets | None,
    units: Any,
    notes: Notes,
    *,
    refitted: bool = False,
) -> Adapter:
    """Recognise the model, and give it its offsets. If `refitted`, it was fitted as they say."""
    passed = offsets is not None and _asks_for_offset(model)

    def rows_of(values: Floats) -> Any:
        if offsets is None:
            return table.schema.decode(values)
        rows = table.schema.select(offsets.features).decode(values[:, offsets.features])
        return TableWithOffset(rows, offsets.terms(table.schema, values).sum(1)) if passed else rows

    sample, called = (
        rows_of(table.values[:ROWS_TRIED]),
        partial(_passed, model) if passed else model,
    )

    def probe() -> Any:
        rows = probing.scattered(table.values)
        if formula_of(final_step(model)) is not None:  # which may fill a gap from the other rows
            rows = np.vstack([rows, table.values[np.unique(np.isnan(table.values).argmax(axis=0))]])
        return rows_of(rows)

    plain = recognise.adapt(called, sample, units, notes, probe)
    if not refitted:
        _note_what_is_missing(plain, offsets, notes)
    if offsets is None:
        return plain
    if len(plain.labels) > 2 or (plain.labels and not plain.classes):
        raise ValueError(
            "An offset or exposure adds to one score, but the model has one for each of "
            f"{listing(plain.labels)}. Leave it out."
        )
    if offsets.exposure is not None:
        plain = plain if _is_known(model) or plain.classes else _with_log_link(plain)
        _require_log_link(plain)
    last = final_step(model)
    is_glm = is_statsmodels(last) or is_a(last, "GeneralizedLinearRegressorBase", library="glum")
    if is_glm and plain.link == "exp":  # in logs, like every other library's, and so in factors
        plain = replace(plain, default_units="raw")
    if passed:
        return replace(plain, model=model, offsets=offsets._replace(added=True))
    if _applies_them(plain, offsets, table, rows_of):
        return replace(plain, offsets=offsets)
    if offsets.exposure is not None and offsets.offset is None and not refitted:
        offsets = offsets._replace(of_rates=offset_traces.shows_no_offset(plain))
        _note_rates(plain, offsets, float(table.values[:, offsets.exposure].mean()), notes)
    return _shifted(plain, offsets)


def _note_rates(plain: Adapter, offsets: Offsets, mean_exposure: float, notes: Notes) -> None:
    """What a first tree suggests is only ever said. No prediction depends on it."""
    if offsets.of_rates and booster_library(final_step(plain.model)):
        notes.add(
            "The model's first tree shows that it was fitted with no offset, so its own "
            "predictions were taken for rates, and multiplied by the exposure."
        )
    elif offset_traces.xgboost_resembles_rates(plain, mean_exposure):
        rate = show_number(np.exp(offset_traces.replaced_intercept(plain.model)))
        notes.warn(
            "The exposure is passed as base_margin, but the model's first tree suggests that it "
            "was fitted without one. If so, the margin displaces its intercept, and every "
            f"prediction is divided by {rate}. For a model of rates, leave exposure= out and pass "
            "that column as sample_weight. If it did have a base_margin, the numbers are right."
        )


def _with_log_link(function: Adapter) -> Adapter:
    """An exposure says that a function's raw score is a log."""
    if function.link == "exp":
        return function
    if function.raw is None:
        function = replace(function, raw=partial(links.logarithm, function.predict))
    else:
        function = replace(function, predict=partial(_exponential, function.raw))
    return replace(function, link="exp", link_name="log")


def _exponential(raw: Output, rows: Any) -> Array:
    return np.asarray(np.exp(as_numbers(raw(rows))))


def _require_log_link(adapter: Adapter) -> None:
    counts = is_a(getattr(adapter.model, "model", None), "CountModel", library="statsmodels")
    if adapter.link != "exp" and not counts:
        raise ValueError(
            "An exposure multiplies the prediction of a model with a log link, such as a Poisson "
            f"model, and this one ({model_name(adapter.model)}) has none. For a column that adds "
            "to its raw score, pass offset= instead."
        )


def _applies_them(plain: Adapter, offsets: Offsets, table: Table, rows_of: Output) -> bool:
    """Whether the model adds the columns itself. The user's code does if it reads them at all."""
    if _is_known(plain.model):
        roles = (role for role in ("offset", "exposure") if getattr(offsets, role) is not None)
        applied = [_own_column(plain.model, role, table.schema) is not None for role in roles]
    else:
        rows, output = probing.scattered(table.values), plain.probability or plain.predict
        assert output is not None
        moved = (rows + (np.arange(rows.shape[1]) == at) for at in offsets.columns)
        before, *after = (as_numbers(ask(plain.model, output, rows_of(r))) for r in (rows, *moved))
        applied = [bool(differs(before, answers).any()) for answers in after]
    if any(applied) and not all(applied):
        raise ValueError(
            "The model applies one of the offset and the exposure itself, but not the other. Have "
            "it apply both, or neither."
        )
    return all(applied)


def _shifted(plain: Adapter, offsets: Offsets) -> Adapter:
    """An adapter whose outputs take a `TableWithOffset`."""
    model = plain.model
    shift = -offset_traces.replaced_intercept(model)
    raw = None if plain.raw is None else partial(_raw, plain.raw, shift)
    # A subclass may cap its answers, and a booster's bare method hides the intercept.
    owner = owner_of(model)
    hidden = booster_library(final_step(owner)) and (
        owner is not model or overrides_predictions(model)
    )
    mean: Output
    if raw is not None and plain.link is not None and not hidden:
        mean = partial(_response, plain, raw)
    elif _takes_offset(model):
        mean = partial(_passed, model)
        mean = partial(both_classes, mean, False) if plain.classes else mean
    else:
        raise ValueError(
            f"The model ({model_name(model)}) shows no raw score and link to which an offset or "
            "exposure could be added. Pass a function that takes the table and applies it."
        )
    offsets = offsets._replace(added=True, shift=shift)
    adapter = replace(plain, raw=raw, offsets=offsets, log_odds_range=None)
    if not plain.classes:
        return replace(adapter, predict=mean)
    adapter = replace(adapter, probability=mean)
    if plain.predict is None or plain.outputs > 1:
        return replace(adapter, predict=plain.predict and mean)
    return replace(adapter, predict=partial(_decided, adapter, declared_threshold(adapter)))


def _raw(raw: Output, shift: float, rows: TableWithOffset) -> Floats:
    return np.asarray(as_numbers(raw(rows.table)).ravel() + (rows.offset + shift))


def _response(plain: Adapter, raw: Output, rows: TableWithOffset) -> Floats:
    return links.response(plain, raw(rows)[:, None])


def _passed(model: Any, rows: TableWithOffset) -> Any:
    if is_statsmodels(model):
        return model.predict(exog=rows.table, offset=rows.offset)
    chain = unwrap(model)
    predict = getattr(chain.final, "predict", chain.final)
    return predict(chain.transform(rows.table), offset=rows.offset)


def _decided(adapter: Adapter, rule: Threshold | None, rows: TableWithOffset) -> Array:
    assert rule and adapter.raw and adapter.probability
    answers = adapter.raw(rows) if rule.units == "raw" else adapter.probability(rows)[:, 1]
    return np.asarray(np.asarray(adapter.classes)[rule.holds(answers).astype(np.intp)])
