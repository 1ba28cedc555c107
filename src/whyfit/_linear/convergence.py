"""What the user is told when a solver falls short of its tolerance."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from whyfit._arrays import Floats
from whyfit._checks import warn
from whyfit._kernels.least_squares.problem import Path, Stopping


def shortfall(path: Path, alphas: Floats, total: float, stopping: Stopping) -> str | None:
    """What to tell the user if some duality gap is above the tolerance."""
    worst = int(np.argmax(path.gaps))
    # The floor spares a fit that is exact to rounding from a tolerance that is finer still.
    if path.gaps[worst] <= max(stopping.gap(total), 1e-10 * total):
        return None
    cure = (
        f"Raise max_iter above {stopping.max_iter:,}, or raise tol or alpha."
        if path.rounds[worst] >= stopping.max_iter
        else "The columns are too nearly collinear to do better; raise alpha or tol, or use Ridge."
    )
    return (
        f"The fit did not converge at alpha={alphas[worst]:.3g}: the duality gap is "
        f"{2 * path.gaps[worst] / total:.2g} of the objective at zero, and tol is "
        f"{stopping.tol:.2g}. {cure}"
    )


def warn_of_shortfall(*messages: str | None) -> None:
    """One warning for a whole call, from the caller's own thread."""
    if message := next(filter(None, messages), None):
        warn(message, ConvergenceWarning)
