"""Other libraries' model files, recognised by their content."""

import importlib
import json
import re
from pathlib import Path
from typing import Any

import joblib

from whyfit._predictor.model_files import validation
from whyfit._predictor.model_files.booster_columns import WITHOUT_LABELS
from whyfit._predictor.readers.xgboost_trees import fitted_part

# Plain pickles, then the compressions that joblib writes.
_PICKLE_STARTS = (
    b"\x80",
    b"\x78",
    b"\x1f\x8b",
    b"BZ",
    b"\xfd7zXZ",
    b"\x5d\x00",
    b"\x04\x22\x4d\x18",
)
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "pyarrow", "polars", "torch")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
# The types that a skops file may hold without the user's trust, beyond those that skops trusts.
# Each holds a fitted model's numbers or settings, or is a function of arrays. None imports, opens
# or runs anything that a file could name, and whatever one of them holds is checked in its turn.
_BY_MODULE = {
    "builtins": "object range",
    "collections": "OrderedDict",
    "functools": "partial",
    "numpy": "dtype floating integer number mean median",
    "scipy.interpolate._bsplines": "BSpline _BSpline",
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression r_regression",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": """
        CompoundKernel ConstantKernel DotProduct ExpSineSquared Exponentiation Matern Product RBF
        RationalQuadratic Sum WhiteKernel""",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._classification": """
        accuracy_score balanced_accuracy_score brier_score_loss cohen_kappa_score f1_score
        fbeta_score jaccard_score log_loss matthews_corrcoef precision_score recall_score""",
    "sklearn.metrics._dist_metrics": """
        ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64 MinkowskiDistance64""",
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score top_k_accuracy_score",
    "sklearn.metrics._regression": """
        d2_absolute_error_score explained_variance_score max_error mean_absolute_error
        mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss mean_poisson_deviance
        mean_squared_error mean_squared_log_error mean_tweedie_deviance median_absolute_error
        r2_score root_mean_squared_error root_mean_squared_log_error""",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": """
        HalvingGridSearchCV HalvingRandomSearchCV""",
    "sklearn.model_selection._split": """
        GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut PredefinedSplit
        RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
        StratifiedShuffleSplit TimeSeriesSplit""",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "catboost.core": "CatBoost CatBoostClassifier CatBoostRanker CatBoostRegressor",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor",
    "xgboost.core": "Booster",
    "xgboost.sklearn": """
        XGBClassifier XGBModel XGBRanker XGBRegressor XGBRFClassifier XGBRFRegressor""",
}

HARMLESS = frozenset(
    f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names.split()
)


def kind_of(path: Path) -> str:
    """One of whyfit, xgboost, lightgbm, catboost, catboost json, skops and pickle."""
    if not path.is_file():
        raise FileNotFoundError(f"The model file {path} does not exist; check the path.")
    with path.open("rb") as file:
        head = file.read(4096).removeprefix(b"\xef\xbb\xbf")
    if head.lstrip().startswith(b"{"):
        if b"learner" in head[:64]:
            return "xgboost"
        return "catboost json" if re.search(rb'"(features_info|ctr_data)"', head[:64]) else "whyfit"
    if head.startswith(b"CBM1"):
        return "catboost"
    if re.match(rb"tree[\r\n]", head):
        return "lightgbm"
    if head.startswith(b"PK"):
        return "skops"
    if head.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        return "pickle"
    raise ValueError(
        f"{path} is not a model file that whyfit knows: whyfit's JSON, XGBoost's JSON or UBJSON, "
        "LightGBM's text, CatBoost's cbm or JSON, or skops."
    )


def open_model(path: Path, kind: str, trust_pickle: bool) -> Any:
    if kind == "pickle" and not trust_pickle:
        raise ValueError(
            f"{path} is a pickle, and loading one runs any code in it. If you trust where it came "
            "from, give --trust-pickle; otherwise ask for a skops file or the library's own format."
        )
    if kind == "skops":
        return _open_skops(path, trust_pickle)
    library = joblib if kind == "pickle" else _library(kind.split()[0])
    try:
        if kind == "pickle":
            return library.load(path)
        if kind.startswith("catboost"):
            validation.check_catboost(path, form := "json" if "json" in kind else "cbm")
            return library.CatBoost().load_model(str(path), form)
        if kind == "lightgbm":
            return library.Booster(model_str=validation.checked_lightgbm(path.read_bytes()))
        return _open_xgboost(library, path)
    except Exception as error:
        raise _not_loaded(path, error) from error


def _open_xgboost(xgboost: Any, path: Path) -> Any:
    content, learner = validation.checked_xgboost(path.read_bytes())
    # XGBoost goes by a file's ending, but by content when handed bytes.
    booster, outer = xgboost.Booster(model_file=bytearray(content)), learner["gradient_booster"]
    # A file keeps the rounds that early stopping rejected, and a bare booster would use them.
    best = booster.attr("best_iteration")
    if best is not None and outer["name"] != "gblinear":
        booster = _first_rounds(xgboost, booster, int(best) + 1)
    if "cats" not in fitted_part(learner):
        booster.set_attr(**{WITHOUT_LABELS: "1"})
    return booster


def _first_rounds(xgboost: Any, booster: Any, rounds: int) -> Any:
    """A slice of the booster, with the labels of its categories, which XGBoost 3.2 would drop."""
    sliced = booster[: min(rounds, booster.num_boosted_rounds())]
    whole, part = (json.loads(each.save_raw("json")) for each in (booster, sliced))
    labels = fitted_part(whole["learner"]).get("cats")
    if labels == fitted_part(part["learner"]).get("cats"):
        return sliced
    fitted_part(part["learner"])["cats"] = labels
    return xgboost.Booster(model_file=bytearray(json.dumps(part, ensure_ascii=False).encode()))


def _open_skops(path: Path, trust_pickle: bool) -> Any:
    skops = _library("skops.io")
    try:
        unknown = skops.get_untrusted_types(file=path)
        risky = [name for name in unknown if name not in HARMLESS]
        if trust_pickle or not risky:
            return skops.load(path, trusted=unknown)
    except Exception as error:
        raise _not_loaded(path, error) from error
    raise ValueError(
        f"{path} would run {', '.join(risky)}, which whyfit does not know to be safe. "
        "If you trust where it came from, give --trust-pickle."
    )


def _library(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(_to_install(module)) from None


def _to_install(module: str) -> str:
    package = module.partition(".")[0]
    return f"This model needs {package}: pip install {package}"


def _not_loaded(path: Path, error: Exception) -> Exception:
    if isinstance(error, ModuleNotFoundError) and error.name:
        if error.name.partition(".")[0] in _LIBRARIES:
            return ImportError(_to_install(error.name))
        # Any other name may be the user's own code, and a stranger's package on PyPI.
        return ImportError(
            f"{path} needs the module {error.name}, which is not installed. Run whyfit with the "
            "packages and versions that the model was saved with."
        )
    if isinstance(error, KeyError):
        return ValueError(f"{path} is damaged: it lacks {error}. Save the model again.")
    cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    return ValueError(f"{path} could not be loaded ({cause}); save the model again.")
