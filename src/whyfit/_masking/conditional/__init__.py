"""Conditional removal: unknown players are drawn to suit the known ones.

A coalition is then worth E[f(X) | the known cells], so the model is asked only about rows like
real ones. That distribution must be estimated. See Aas, Jullum and Løland (2021), "Explaining
individual predictions when features are dependent", Artificial Intelligence 298.

In reading order:

- `games`: the choice of a sampler, and games whose errors count its fit and its bias.
- `gaussian`: samplers that fit a joint normal law, or a Gaussian copula.
- `donors`: samplers that take cells from similar real rows, and a measure of their bias.
- `kernels`: the compiled loops of both.
"""

from whyfit._masking.conditional.games import SAMPLERS, Conditioner

__all__ = ["SAMPLERS", "Conditioner"]
