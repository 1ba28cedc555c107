"""What an estimator keeps of its path, and the two plots against alpha."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats
from whyfit._linear.selection import Curve


class Trace(NamedTuple):
    """``coefs[alpha, column]``, dense or sparse. Several classes' columns lie side by side."""

    alphas: Floats
    coefs: Any
    spread: Floats
    chosen: float


def path_plot(model: Any, trace: Trace, ax: Any) -> Any:
    from whyfit._linear.plot_paths import draw_path

    names = list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(len(trace.spread))]))
    coefs = trace.coefs.toarray() if sparse.issparse(trace.coefs) else trace.coefs
    quantity, classes = "Change in prediction", list(getattr(model, "classes_", ()))
    if len(classes) == 2:
        quantity = f"Log odds of {classes[1]}"
    elif len(classes) > 2:
        quantity = "Class score"
        names = [f"{name}, class {label}" for label in classes for name in names]
    return draw_path(
        trace.alphas,
        coefs * np.resize(trace.spread, len(names)),
        names,
        chosen=trace.chosen,
        y_label=f"{quantity} per standard deviation",
        title=f"{type(model).__name__}: coefficient path",
        ax=ax,
    )


def cv_plot(model: Any, curve: Curve, coefs: Any, loss: str, ax: Any) -> Any:
    """For a model that chose `alpha_` by the least held-out `loss`; ``coefs[alpha, column]``."""
    from whyfit._linear.plot_paths import draw_cv

    ratio = f" at l1_ratio = {model.l1_ratio_:g}" if hasattr(model, "l1_ratio_") else ""
    return draw_cv(
        *curve,
        chosen=model.alpha_,
        n_nonzero=(coefs != 0).sum(axis=1),
        y_label=f"Held-out {loss}",
        title=f"{type(model).__name__}: cross-validation{ratio}",
        ax=ax,
    )
