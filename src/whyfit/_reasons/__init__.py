"""Reason codes: each row's largest Shapley values, as sentences that a customer can read.

These are the "principal reasons" of an adverse action notice; Barocas, Selbst and Raghavan (2020),
"The hidden assumptions behind counterfactual explanations and principal reasons", say what they can
and cannot claim. Nothing here calls a model. Each distinct sentence is written once, so a long
table costs little more than the ranking.

In reading order:

- reasons.py: the public function, and the ranking, which leaves out sampling noise.
- codes.py: features that share a code, pooled into one factor.
- sentences.py: the sentence and code for each factor, and for each counterfactual.
- sparse_reasons.py: the same for a large sparse matrix, a few rows at a time.
- result.py: the `Reasons`.
"""
