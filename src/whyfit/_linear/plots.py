"""What an estimator keeps of its path, and the plot of that."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats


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
    if factors := bool(getattr(model, "power_", 0)):
        quantity = "Factor"
    elif len(classes) == 2:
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
        factors=factors,
        ax=ax,
    )
