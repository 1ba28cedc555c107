"""The columns that a model was fitted on, matched by name to those of the data."""

from dataclasses import replace
from typing import Any

from whyfit._checks import counted, listing, nearest
from whyfit._predictor.adapter import ask
from whyfit._predictor.adapters import statsmodels_results
from whyfit._predictor.wrappers import (
    booster_library,
    first_step,
    is_a,
    is_statsmodels,
    members_of,
    unwrap,
)
from whyfit._table import Schema, Table


def trained_names(step: Any) -> list[str]:
    """The column names that an estimator or transformer saw when fitted; none for an array."""
    library = booster_library(step)
    if library == "lightgbm" and hasattr(step, "feature_name"):
        names = step.feature_name()
    elif library == "catboost":
        names = step.feature_names_
    elif is_a(step, "Booster", library="xgboost"):
        names = step.feature_names
    elif is_statsmodels(step):
        names = statsmodels_results.column_names(step)
    elif is_a(step, "GeneralizedLinearRegressorBase", library="glum"):
        names = _glum_names(step)
    else:
        try:
            names = getattr(step, "feature_names_in_", None)
        except ValueError:  # not fitted, which the first prediction will report
            names = None
    if names is None:  # an ensemble that keeps no names hands its table on as it is
        own = (trained_names(first_step(member)) for member in members_of(step))
        names = next((found for found in own if found and not _are_made_up(found)), [])
    return [str(name) for name in names]


def _glum_names(model: Any) -> list[Any]:
    """None for an array, nor for a formula, which picks its columns by name itself."""
    terms = list(dict.fromkeys(getattr(model, "term_names_", ())))
    if hasattr(model, "X_model_spec_") or all(str(term).startswith("_col_") for term in terms):
        return []
    # A column that gave no term is recorded only for pandas, where its attribute has moved.
    held = vars(model)
    return list(held.get("_feature_dtypes_") or held.get("feature_dtypes_") or terms)


def needed_names(model: Any) -> list[str]:
    """The columns that a model needs, in its own spelling; none if it was fitted on an array."""
    step = first_step(model)
    names = trained_names(step)
    unused = range(len(names)) if _are_made_up(names) else _dropped(step)
    return [name for at, name in enumerate(names) if at not in unused]


def positions_of(trained: list[str], names: tuple[str, ...]) -> list[int | None]:
    """Where each trained name stands among `names`. LightGBM writes a space as an underscore."""
    known = {name.replace(" ", "_"): at for at, name in enumerate(names)}
    known |= {name: at for at, name in enumerate(names)}
    return [known.get(name) for name in trained]


def as_trained(model: Any, table: Table) -> Table:
    """The table with the columns that the model was fitted on, in that order."""
    first, schema = first_step(model), table.schema
    trained = trained_names(first)
    found = positions_of(trained, _spelled_for(first, schema))
    if not trained or (None in found and _are_made_up(trained)):
        _require_order_kept(model, table)
        return table
    if schema.container == "numpy" and not (schema.named and set(found) != {None}):
        if len(trained) != len(schema):
            raise ValueError(
                f"data has {counted(len(schema), 'column')}, but the model was fitted on "
                f"{len(trained)}: {listing(trained)}. Pass a frame, or an array of just those."
            )
        return table if schema.named else _named(first, table, trained)
    unused = _dropped(first)
    absent = [name for at, name in enumerate(trained) if found[at] is None and at not in unused]
    if absent:
        others = [name for at, name in enumerate(schema.names) if at not in found]
        similar = nearest(absent[0], others)
        cure = "Add it." if similar is None else f"Is {absent[0]!r} the one called {similar!r}?"
        raise ValueError(f"data lacks the column {listing(absent)}, which the model needs. {cure}")
    if found != list(range(len(schema))):
        table = table.select(at for at in found if at is not None)
    return _named(first, table, list(table.schema.names)) if schema.container == "numpy" else table


def takes_column(model: Any, schema: Schema, at: int) -> bool:
    """Whether a column is one of the model's features. Without names, their number tells."""
    first = first_step(model)
    trained = trained_names(first)
    found = positions_of(trained, _spelled_for(first, schema))
    if schema.named and set(found) - {None}:
        return at in found
    return (columns_taken(first) or len(schema)) >= len(schema)


def columns_taken(model: Any) -> int | None:
    """How many columns a model takes, if it says."""
    first = first_step(model)
    if is_statsmodels(first):
        return statsmodels_results.width(first)
    if is_a(first, "Booster", library="xgboost"):
        return int(first.num_features())
    return len(trained_names(first)) or getattr(first, "n_features_in_", None) or None


def _spelled_for(step: Any, schema: Schema) -> tuple[str, ...]:
    """XGBoost joins the levels of a MultiIndex with spaces."""
    joins = booster_library(step) == "xgboost"
    return tuple(
        " ".join(map(str, column.key)) if joins and isinstance(column.key, tuple) else column.name
        for column in schema.columns
    )


def _are_made_up(names: list[str]) -> bool:
    """Whether these are the names that a library gives to an array's columns."""
    forms = ("{}", "Column_{}", "feature_{:04}")
    return any(names == [form.format(at) for at in range(len(names))] for form in forms)


def _dropped(step: Any) -> set[int]:
    """The columns that a ColumnTransformer saw, but does not ask for."""
    if not is_a(step, "ColumnTransformer"):
        return set()
    reads = step._transformer_to_input_indices
    used = [reads[name] for name, part, _ in step.transformers_ if part != "drop"]
    return set(range(step.n_features_in_)).difference(*used)


def _named(first: Any, table: Table, names: list[str]) -> Table:
    """An array under the model's names, as a frame unless the model would then want categories."""
    booster = getattr(first, "_Booster", first)
    wants_codes = booster_library(first) == "xgboost" or getattr(booster, "pandas_categorical", [])
    pairs = zip(table.schema.columns, names, strict=True)
    columns = tuple(replace(column, name=name, key=name) for column, name in pairs)
    return Table(table.values, Schema(columns, "numpy" if wants_codes else "pandas"))


def _require_order_kept(model: Any, table: Table) -> None:
    """Some libraries read a frame by position, so steps that know no names could mislead them."""
    chain = unwrap(model)
    trained = trained_names(chain.final) if chain.steps else []
    if not trained or booster_library(chain.final) in ("xgboost", "catboost"):
        return
    seen = ask(model, chain.transform, table.schema.decode(table.values[:2]))
    names = tuple(str(name) for name in getattr(seen, "columns", ()))
    found = positions_of(trained, names)
    if None not in found and found != list(range(len(trained))):
        last = "LightGBM" if booster_library(chain.final) else type(chain.final).__name__
        raise ValueError(
            f"The Pipeline would pass {last} the columns {listing(names)}, but it was fitted on "
            f"{listing(trained)}. Give data the columns, in the order, that were used for fitting."
        )
