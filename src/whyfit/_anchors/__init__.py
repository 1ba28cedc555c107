"""Anchors: a short if-then rule that one row meets, under which the model nearly always agrees.

The method is from Ribeiro, Singh and Guestrin (2018), "Anchors: high-precision model-agnostic
explanations". A rule's *precision* is the share of perturbed rows meeting it that get the row's
outcome, and its *coverage* is the share of the data that meets it. The aim is the widest coverage
at a required precision.

The paper compares candidate rules with a bandit algorithm, which makes many small calls of the
model. Here a beam search judges all candidates on one common sample, in a few large calls, and only
the winner is certified, on a fresh sample, by a Clopper-Pearson bound.

In reading order:

- anchor.py: the public function; it divides the budget, and certifies the rule. What the rule holds
  in place is a goal of `_predictor.goals`.
- perturbation.py: the candidate conditions, and the perturbed rows that test them. Both come from
  each column's distribution, in `_masking.marginals`.
- search.py: the beam search, which grows a rule and then loosens it.
- result.py, plot.py: the `Anchor`.
"""
