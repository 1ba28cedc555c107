"""The audit: checks on whether explanations can be trusted, and on protected groups.

Each check returns a `Check`: a status, a message that says what to do, and its figures. The test
for manipulation answers the attack of Slack, Hilgard, Jia, Singh and Lakkaraju (2020), "Fooling
LIME and SHAP", in which a model tells an explainer's made-up rows from real ones.

In reading order:

- audit.py: the public function, which samples the rows and runs the checks.
- rows.py: the real rows, with their outcomes, weights and customers.
- explanation_checks.py: the Shapley values add up, match their formula, and survive a new seed.
- data_checks.py: correlated columns, and the off-manifold rows that mixing them makes.
- manipulation.py: one rule for real rows, and another for made-up ones.
- synthetic.py: the made-up rows for those two.
- reference.py: whether the rows are like the reference rows.
- protected.py: reliance on protected columns, and decision rates by the four-fifths rule.
- gaps.py: whether a gap between two of those groups is more than chance.
- result.py, plot.py: the `Audit`.
"""
