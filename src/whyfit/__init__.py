"""Fit penalised linear models, and explain any tabular model.

Wrap a fitted model in a `Predictor`, hand it to a method such as `shapley`, and get a result that
prints, plots, saves, and says how it was made.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from whyfit._version import __version__ as __version__

if TYPE_CHECKING:
    from whyfit._additive.model import fit_additive as fit_additive
    from whyfit._additive.scorecard import fit_scorecard as fit_scorecard
    from whyfit._anchors.anchor import anchor as anchor
    from whyfit._anchors.result import Anchor as Anchor
    from whyfit._audit.audit import audit as audit
    from whyfit._audit.result import Audit as Audit
    from whyfit._checks import ReliabilityWarning as ReliabilityWarning
    from whyfit._counterfactuals.constraints import Constraints as Constraints
    from whyfit._counterfactuals.counterfactuals import adversarial_examples as adversarial_examples
    from whyfit._counterfactuals.counterfactuals import counterfactuals as counterfactuals
    from whyfit._counterfactuals.counterfactuals import recourse as recourse
    from whyfit._drift.drift import drift as drift
    from whyfit._effects.ale import ale as ale
    from whyfit._effects.decompose import decompose as decompose
    from whyfit._effects.decomposition import Decomposition as Decomposition
    from whyfit._effects.h_statistic import h_statistic as h_statistic
    from whyfit._effects.partial_dependence import partial_dependence as partial_dependence
    from whyfit._effects.result import Effect as Effect
    from whyfit._gradients.integrated_gradients import (
        integrated_gradients as integrated_gradients,
    )
    from whyfit._importance.loco import loco as loco
    from whyfit._importance.model_importance import model_importance as model_importance
    from whyfit._importance.permutation import permutation_importance as permutation_importance
    from whyfit._importance.pimp import pimp as pimp
    from whyfit._importance.sobol import sobol as sobol
    from whyfit._influence.influence import influence as influence
    from whyfit._lime.lime import lime as lime
    from whyfit._lime.result import LocalFit as LocalFit
    from whyfit._linear.glm import GLMNet as GLMNet
    from whyfit._linear.glm import GLMNetCV as GLMNetCV
    from whyfit._linear.lasso import ElasticNet as ElasticNet
    from whyfit._linear.lasso import Lasso as Lasso
    from whyfit._linear.lasso_cv import ElasticNetCV as ElasticNetCV
    from whyfit._linear.lasso_cv import LassoCV as LassoCV
    from whyfit._linear.logistic import LogisticNet as LogisticNet
    from whyfit._linear.logistic import LogisticNetCV as LogisticNetCV
    from whyfit._linear.paths import enet_path as enet_path
    from whyfit._linear.paths import lasso_path as lasso_path
    from whyfit._linear.ridge import Ridge as Ridge
    from whyfit._linear.ridge_cv import RidgeCV as RidgeCV
    from whyfit._linear.table.fit_linear import fit_linear as fit_linear
    from whyfit._loading import load as load
    from whyfit._neighbours.prototypes import prototypes as prototypes
    from whyfit._neighbours.similar import similar as similar
    from whyfit._performance.performance import performance as performance
    from whyfit._performance.result import Performance as Performance
    from whyfit._predictor.predictor import Predictor as Predictor
    from whyfit._reasons.reasons import reasons as reasons
    from whyfit._reasons.result import Reasons as Reasons
    from whyfit._records.provenance import Provenance as Provenance
    from whyfit._report.report import report as report
    from whyfit._report.result import Report as Report
    from whyfit._results.attribution import Attribution as Attribution
    from whyfit._results.examples import Examples as Examples
    from whyfit._results.importance import Importance as Importance
    from whyfit._sage.sage import sage as sage
    from whyfit._settings import settings as settings
    from whyfit._shapley.explainer import Explainer as Explainer
    from whyfit._shapley.result import Interactions as Interactions
    from whyfit._shapley.shapley import interactions as interactions
    from whyfit._shapley.shapley import shapley as shapley
    from whyfit._surrogates.result import Surrogate as Surrogate
    from whyfit._surrogates.surrogate import surrogate as surrogate
    from whyfit._table.errors import ColumnError as ColumnError
    from whyfit._weak_spots.result import WeakSpots as WeakSpots
    from whyfit._weak_spots.weak_spots import weak_spots as weak_spots

# Names load on first use, so that importing whyfit does not import numba or scikit-learn.
_HOMES = {
    "Anchor": "_anchors.result",
    "Attribution": "_results.attribution",
    "Audit": "_audit.result",
    "ColumnError": "_table.errors",
    "Constraints": "_counterfactuals.constraints",
    "Decomposition": "_effects.decomposition",
    "Effect": "_effects.result",
    "ElasticNet": "_linear.lasso",
    "ElasticNetCV": "_linear.lasso_cv",
    "Examples": "_results.examples",
    "Explainer": "_shapley.explainer",
    "GLMNet": "_linear.glm",
    "GLMNetCV": "_linear.glm",
    "Importance": "_results.importance",
    "Interactions": "_shapley.result",
    "Lasso": "_linear.lasso",
    "LassoCV": "_linear.lasso_cv",
    "LocalFit": "_lime.result",
    "LogisticNet": "_linear.logistic",
    "LogisticNetCV": "_linear.logistic",
    "Performance": "_performance.result",
    "Predictor": "_predictor.predictor",
    "Provenance": "_records.provenance",
    "Reasons": "_reasons.result",
    "ReliabilityWarning": "_checks",
    "Report": "_report.result",
    "Ridge": "_linear.ridge",
    "RidgeCV": "_linear.ridge_cv",
    "Surrogate": "_surrogates.result",
    "WeakSpots": "_weak_spots.result",
    "adversarial_examples": "_counterfactuals.counterfactuals",
    "ale": "_effects.ale",
    "anchor": "_anchors.anchor",
    "audit": "_audit.audit",
    "counterfactuals": "_counterfactuals.counterfactuals",
    "decompose": "_effects.decompose",
    "drift": "_drift.drift",
    "enet_path": "_linear.paths",
    "fit_additive": "_additive.model",
    "fit_linear": "_linear.table.fit_linear",
    "fit_scorecard": "_additive.scorecard",
    "h_statistic": "_effects.h_statistic",
    "influence": "_influence.influence",
    "integrated_gradients": "_gradients.integrated_gradients",
    "interactions": "_shapley.shapley",
    "lasso_path": "_linear.paths",
    "lime": "_lime.lime",
    "load": "_loading",
    "loco": "_importance.loco",
    "model_importance": "_importance.model_importance",
    "partial_dependence": "_effects.partial_dependence",
    "performance": "_performance.performance",
    "permutation_importance": "_importance.permutation",
    "pimp": "_importance.pimp",
    "prototypes": "_neighbours.prototypes",
    "reasons": "_reasons.reasons",
    "recourse": "_counterfactuals.counterfactuals",
    "report": "_report.report",
    "sage": "_sage.sage",
    "settings": "_settings",
    "shapley": "_shapley.shapley",
    "similar": "_neighbours.similar",
    "sobol": "_importance.sobol",
    "surrogate": "_surrogates.surrogate",
    "weak_spots": "_weak_spots.weak_spots",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'whyfit' has no attribute {name!r}")
        importlib.import_module(f"whyfit.{_HOMES[name]}")
        # Publish what came with it too, such as a function's result type. Under `whyfit`, reprs and
        # pickles name no private module, so the modules can move.
        for public, home in _HOMES.items():
            if found := getattr(sys.modules.get(f"whyfit.{home}"), public, None):
                found.__module__ = __name__
                globals()[public] = found
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
