"""Other libraries' model files, recognised by their content."""

import importlib
import re
import zipfile
from pathlib import Path
from typing import Any

import joblib

# Beyond what skops trusts itself: types that hold a fitted model's numbers and call nothing.
_SKOPS_DATA_TYPES = re.compile(
    r"numpy\.dtype|collections\.OrderedDict|functools\.partial"
    r"|sklearn\.tree\._tree\.Tree|sklearn\.utils\.validation\.check_array"
    r"|sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor"
    r"|sklearn\.compose\._column_transformer\._RemainderColsList"
    r"|sklearn\.neural_network\._stochastic_optimizers\.\w+Optimizer"
    r"|xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)"
)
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
    if re.match(rb"tree\r?\n", head):
        return "lightgbm"
    if zipfile.is_zipfile(path):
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
            return library.CatBoost().load_model(str(path), "json" if "json" in kind else "cbm")
        # XGBoost goes by a file's ending, but by content when handed bytes.
        source = bytearray(path.read_bytes()) if kind == "xgboost" else str(path)
        return library.Booster(model_file=source)
    except Exception as error:
        raise _not_loaded(path, error) from error


def _open_skops(path: Path, trust_pickle: bool) -> Any:
    skops = _library("skops.io")
    try:
        unknown = skops.get_untrusted_types(file=path)
        risky = [name for name in unknown if not _SKOPS_DATA_TYPES.fullmatch(name)]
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
    cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    return ValueError(f"{path} could not be loaded ({cause}); save the model again.")
