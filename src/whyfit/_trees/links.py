"""From the scores that a model adds up to the number that is explained."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats

LinkName = Literal["identity", "sigmoid", "exp", "logit", "softmax", "softmax_logit"]


class Link(NamedTuple):
    """A map from scores ``[..., k]`` to one number.

    The two softmax links take every class's score and pick `position`. The others take a single
    score and increase with it.
    """

    name: LinkName = "identity"
    position: int = 0

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    def apply(self, scores: Floats) -> Floats:
        own = scores[..., self.position]
        if self.name in ("softmax", "softmax_logit"):
            own = own - special.logsumexp(np.delete(scores, self.position, axis=-1), axis=-1)
        if self.name in ("sigmoid", "softmax"):
            return np.asarray(special.expit(own))
        if self.name == "logit":
            return np.asarray(special.logit(own))
        return np.exp(own) if self.name == "exp" else own
