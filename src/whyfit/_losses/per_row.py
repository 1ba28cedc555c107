"""Each row's own loss, for the losses that are a mean over rows."""

from whyfit._arrays import Floats
from whyfit._losses.losses import Loss

OF_PAIRS = ("auc", "concordance")


def per_row(loss: Loss, outputs: Floats) -> Floats | None:
    """``[n]``, to the rounding of their mean. None for a loss of pairs or of the whole table."""
    if loss.name in OF_PAIRS:
        return None
    score = loss.rule(loss.target, outputs, None)
    return None if score.influence is None else score.influence + score.value
