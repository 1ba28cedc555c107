"""Checks on what the estimators of numeric tables are given."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.validation import check_array, check_X_y, validate_data

from whyfit._arrays import Floats
from whyfit._checks import one_of, real_number, suggestion, whole_number
from whyfit._linear.selection import checked_numbers
from whyfit._solver.least_squares.active_set import Stopping
from whyfit._table import read_weights

_FLAGS = (
    "fit_intercept",
    "copy_X",
    "positive",
    "warm_start",
    "standardize",
    "store_cv_results",
    "alpha_per_target",
)
_NOT_NUMBERS = (
    "Input X contains NaN",
    "could not convert string",
    "float() argument",
    "dtype='numeric' is not compatible",
)


class Data(NamedTuple):
    """Checked input. X is the caller's own array where possible; y is ``[row, target]``."""

    X: Any
    y: Floats
    weights: Floats | None
    factors: Floats
    y_is_vector: bool


@contextmanager
def numbers_only() -> Iterator[None]:
    """Add the cure to scikit-learn's refusal of gaps, text and dates."""
    try:
        yield
    except np.exceptions.DTypePromotionError:
        raise TypeError(
            "X mixes numbers with dates or durations; convert those to numbers, or use fit_linear."
        ) from None
    except (TypeError, ValueError) as error:
        if not str(error).startswith(_NOT_NUMBERS):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{str(error).splitlines()[0].rstrip('.')}. Encode text and fill in gaps, or use "
            "fit_linear, which takes a table with both."
        ) from None


def read_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, penalty_factor: Any, *, reset: bool = True
) -> Data:
    """Check the data, and record the columns on `estimator` unless it is None."""
    options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "multi_output": True}
    # A solver sums the squares of every row it uses, and finds NaN there without a further pass.
    is_large = isinstance(X, np.ndarray) and X.size > 10**6
    options["ensure_all_finite"] = not (is_large and sample_weight is None)
    names = getattr(X, "columns", ())
    with numbers_only():
        if estimator is None:
            X, y = check_X_y(X, y, **options)
        else:
            check_flags(vars(estimator))
            options["skip_check_array"] = not is_large and _are_ready(X, y)
            X, y = validate_data(estimator, X, y, reset=reset, **options)
    if hasattr(y, "toarray"):
        y = y.toarray()
    if y.dtype != np.float64:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    factors = _factors(penalty_factor, X.shape[1], list(names))
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(len(y), sample_weight)
    return Data(X, y.reshape(len(y), -1), read_weights(sample_weight, len(y)), factors, y.ndim == 1)


def _are_ready(X: Any, y: Any) -> bool:
    """Whether scikit-learn's conversions, most of a small fit's time, would do nothing."""
    plain = all(type(array) is np.ndarray and array.dtype == np.float64 for array in (X, y))
    fitting = plain and X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1]
    return bool(fitting and np.isfinite(X).all() and np.isfinite(y).all())


def check_flags(options: Mapping[str, object]) -> None:
    for name in _FLAGS:
        if not isinstance(options.get(name, False), bool | np.bool_):
            raise TypeError(f"{name} must be True or False; got {options[name]!r}.")


def _factors(penalty_factor: Any, width: int, names: list[object]) -> Floats:
    if penalty_factor is None:
        return np.ones(width)
    if hasattr(penalty_factor, "items"):
        by_name = dict(penalty_factor.items())
        known = names or list(range(width))
        for name in by_name:
            if name not in known:
                raise ValueError(
                    f"penalty_factor names {name!r}, which is not a column of X. "
                    + suggestion(name, known)
                )
        penalty_factor = [by_name.get(name, 1.0) for name in known]
    factors = checked_numbers("penalty_factor", penalty_factor)
    if len(factors) != width:
        raise ValueError(
            f"penalty_factor has {len(factors):,} values, but X has {width:,} columns; "
            "give one for each column, or a dict by column name."
        )
    return factors


def read_stopping(tol: object, max_iter: object) -> Stopping:
    rounds = Stopping().max_iter if max_iter is None else whole_number("max_iter", max_iter)
    return Stopping.at(real_number("tol", tol), rounds)


def read_threads(n_jobs: int | None) -> int | None:
    """scikit-learn's `n_jobs` as a number of threads. None leaves it to `settings`."""
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
    return int(effective_n_jobs(n_jobs))


def check_hints(precompute: Any, selection: object, width: int) -> None:
    """scikit-learn's hints to its solver. They are checked, but cannot change the solution."""
    one_of("selection", selection, ("cyclic", "random"))
    if isinstance(precompute, str):
        one_of("precompute", precompute, ("auto", True, False))
    elif not isinstance(precompute, bool | np.bool_) and np.shape(precompute) != (width, width):
        raise ValueError(
            f"precompute must be 'auto', True, False or a {width} x {width} Gram matrix; "
            f"got shape {np.shape(precompute)}."
        )
