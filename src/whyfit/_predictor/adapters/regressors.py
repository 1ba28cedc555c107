"""The score before the link, for regressors of scikit-learn, glum, statsmodels and whyfit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Array
from whyfit._predictor.adapter import TWEEDIE_FAMILIES, Adapter, Output, Response
from whyfit._predictor.adapters import links, objectives
from whyfit._predictor.adapters.functions import both_classes
from whyfit._predictor.adapters.links import DeclaredLink
from whyfit._predictor.wrappers import (
    booster_library,
    is_a,
    is_ebm,
    is_statsmodels,
    members_of,
    overrides_predictions,
    unwrap,
)

# The three libraries name their link classes alike.
_RESPONSES: dict[str, Response] = {"identity": "identity", "log": "exp", "logit": "logistic"}
_OTHER_LINKS = {
    "probit": "probit",
    "cloglog": "complementary log-log",
    "sqrt": "square root",
    "inversepower": "inverse",
}
_PARAMETERS: dict[Any, tuple[str, ...]] = {
    "tweedie": ("power", "var_power"),
    "quantile": ("quantile",),
}
_COUNT_MODELS = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
_EXPLAINED_IN_LOGS = ("_GeneralizedLinearRegressor", "BaseHistGradientBoosting")
_TARGET_INVERSES = ((np.exp, "log"), (np.expm1, "log1p"), (np.square, "square root"))
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
RISING_TRANSFORMERS = (*SCALERS, "PowerTransformer", "QuantileTransformer")
# Without a raw score, the link only says that the parts, if any can be read, should add up.
_UNKNOWN = DeclaredLink(None, "identity")


def adapt(
    model: Any, predict: Output, outputs: int, sample: Any, probe: links.Probe, units: Any = None
) -> Adapter:
    declared, last = _declared(model), unwrap(model).final
    adapter = declared.regressor(model, predict, outputs)
    if declared.link == "identity":
        known = declared.raw is not None and not overrides_predictions(model)
        return replace(adapter, raw=predict if known else None)
    if declared.link is not None:
        unlinked = replace(adapter, raw=None, link="identity", link_name=None)
        adapter = links.confirmed(adapter, sample, probe) or unlinked
    elif overrides_predictions(model):
        adapter = replace(adapter, raw=None, link_name=None)
    if adapter.link == "exp" and (
        is_a(last, *_EXPLAINED_IN_LOGS) or is_ebm(last) or _own_power(last)
    ):
        return replace(adapter, default_units="raw")
    if is_binomial(last) and (units in ("probability", "log_odds") or _was_given_classes(last)):
        return _two_classes(adapter)
    return adapter


def is_binomial(model: Any) -> bool:
    if is_statsmodels(model):
        family = getattr(model.model, "family", model.model)
        return is_a(family, "Binomial", "Logit", "Probit", library="statsmodels")
    return is_a(getattr(model, "_family_instance", None), "BinomialDistribution", library="glum")


def _was_given_classes(model: Any) -> bool:
    """A binomial model may also be fitted to shares. Only statsmodels keeps the target."""
    if not is_statsmodels(model):
        return False
    inner = model.model
    target = inner.data.orig_endog if inner.endog is None else inner.endog
    if target is None:  # after remove_data
        return is_a(inner, "BinaryModel", library="statsmodels")
    return bool(np.isin(target, (0, 1)).all())


def _two_classes(adapter: Adapter) -> Adapter:
    """Its predict gives probabilities and decides nothing, as for a function that gives them."""
    shares = partial(both_classes, adapter.predict, False)
    link: Any = "sigmoid" if adapter.link == "logistic" else None
    return Adapter(
        adapter.model, "probability", shares, shares, adapter.raw, link, classes=(0, 1), outputs=2
    )


def _declared(model: Any) -> DeclaredLink:
    chain = unwrap(model)
    found = _of_final(chain.final)
    return found if found.raw is None else found._replace(raw=chain.then(found.raw))


def _of_final(last: Any) -> DeclaredLink:
    if booster_library(last):
        return objectives.describe(last).declared
    if is_statsmodels(last):
        return _of_statsmodels(last)
    if is_a(last, "GeneralizedLinearRegressorBase", library="glum"):
        return _by_name(last.linear_predictor, last._link_instance, last._family_instance)
    if is_ebm(last):
        return _of_ebm(last)
    if power := _own_power(last):
        raw, family = partial(_own_scores, last), last.family_
        return DeclaredLink(raw, "exp", family=family, parameters=(float(power),))
    if is_a(last, "_GeneralizedLinearRegressor"):
        return _by_name(last._linear_predictor, last._base_loss.link, last._base_loss)
    if is_a(last, "BaseHistGradientBoosting"):
        return _by_name(last._raw_predict, last._loss.link, last._loss)
    if is_a(last, "BaseGradientBoosting"):  # none of its losses has a link
        return _by_name(last.predict, last._loss.link, last._loss)
    if is_a(last, "MLPRegressor") and last.out_activation_ == "exp":
        return DeclaredLink(partial(links.logarithm, last.predict), "exp", family="poisson")
    if is_a(last, "TransformedTargetRegressor"):
        return _of_transformed_target(last)
    if is_a(last, "QuantileRegressor"):
        return DeclaredLink(
            last.predict, "identity", family="quantile", parameters=(last.quantile,)
        )
    members = [_of_member(member) for member in members_of(last)]
    shared = _shared_family(last, members)
    if all(member.link == "identity" and member.raw for member in members):
        return shared._replace(raw=last.predict)
    if is_a(last, "MultiOutputRegressor") and members[0].raw:  # its members are clones
        return members[0]._replace(raw=partial(_side_by_side, [each.raw for each in members]))
    return shared  # an average of predictions has no score of its own


def _own_power(model: Any) -> float | None:
    """The variance power of one of whyfit's models. Any but 0 comes with a log link."""
    is_own = is_a(model, "TableModel", "GLMBase", library="whyfit")
    return getattr(model, "power_", None) if is_own else None


def _own_scores(model: Any, rows: Any) -> Array:
    return np.asarray(model._scores(rows)[:, 0])


def _shared_family(ensemble: Any, members: list[DeclaredLink]) -> DeclaredLink:
    """A bag of Cox models still predicts a hazard, and a stack what its last member does."""
    deciding = members[-1:] if is_a(ensemble, "StackingRegressor") else members
    each = {_UNKNOWN._replace(family=one.family, parameters=one.parameters) for one in deciding}
    return each.pop() if len(each) == 1 else _UNKNOWN


def _of_member(member: Any) -> DeclaredLink:
    return _UNKNOWN if overrides_predictions(member) else _declared(member)


def _by_name(raw: Output, link: Any, loss: Any) -> DeclaredLink:
    name, kind = type(link).__name__.lower().removesuffix("link"), type(loss).__name__.lower()
    family = next((one for one in TWEEDIE_FAMILIES if one in kind and name == "log"), None)
    family = "quantile" if "pinball" in kind else family
    holders = (loss, getattr(loss, "closs", None))  # scikit-learn's losses have a compiled part
    held = (getattr(one, key, None) for one in holders for key in _PARAMETERS.get(family, ()))
    parameters = tuple(float(value) for value in held if value is not None)[:1]
    return DeclaredLink(raw, _RESPONSES.get(name), 1.0, _OTHER_LINKS.get(name), family, parameters)


def _of_ebm(model: Any) -> DeclaredLink:
    name, _, options = str(model.objective).partition(":")
    family = next((one for one in TWEEDIE_FAMILIES if one in name), None)
    power = (float(options.partition("=")[2] or 1.5),) if family == "tweedie" else ()
    link = _RESPONSES.get(model.link_)
    return DeclaredLink(model._predict_score, link, family=family, parameters=power)


def _of_statsmodels(result: Any) -> DeclaredLink:
    model, linear = result.model, partial(result.predict, which="linear")
    if is_a(model, "GLM", library="statsmodels"):
        return _by_name(linear, model.family.link, model.family)
    if is_a(model, "Logit", "Probit", "BetaModel", library="statsmodels"):
        return _by_name(linear, model.link, None)
    if type(model).__name__ in _COUNT_MODELS:
        return DeclaredLink(linear, "exp", family="poisson")
    if is_a(model, "QuantReg", library="statsmodels"):
        return DeclaredLink(result.predict, "identity", family="quantile", parameters=(result.q,))
    if is_a(model, "RegressionModel", "RLM", "MixedLM", "PHReg", library="statsmodels"):
        is_cox = is_a(model, "PHReg", library="statsmodels")
        return DeclaredLink(result.predict, "identity", family="cox" if is_cox else None)
    return _UNKNOWN


def _of_transformed_target(model: Any) -> DeclaredLink:
    """The inner regressor's score, which is on the transformed scale."""
    inner, transformer = _of_member(model.regressor_), model.transformer_
    inverse = transformer.inverse_func if is_a(transformer, "FunctionTransformer") else transformer
    if inverse is None or inner.raw is None:
        return inner
    name = next((name for function, name in _TARGET_INVERSES if function is inverse), None)
    # A rising function keeps a quantile what it is, which it does not do for a mean.
    keeps = inner.family == "quantile" and (name or is_a(transformer, *RISING_TRANSFORMERS))
    if inner.link != "identity":
        name = None
    link: Response | None = "exp" if name == "log" else None
    return (inner if keeps else _UNKNOWN)._replace(raw=inner.raw, link=link, name=name)


def _side_by_side(outputs: list[Any], rows: Any) -> Array:
    return np.column_stack([output(rows) for output in outputs])
