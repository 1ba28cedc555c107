"""Global surrogates: a model small enough to read, fitted to another's answers or to a target.

There are three kinds. A tree is grown best first, with the squared error of CART (Breiman,
Friedman, Olshen and Stone, 1984). A rule model is RuleFit (Friedman and Popescu, 2008, "Predictive
learning via rule ensembles"): the nodes of small boosted trees are the candidates, and the lasso
picks a few. A linear model picks among the columns in the same way. Each works on the raw table,
and reports its fidelity as R squared on held-out rows.

In reading order:

- surrogate.py: the public function; it holds rows out, fits, and measures fidelity.
- terms.py: rules, slopes and nodes, which a surrogate is made of.
- tree.py: the tree grower, which RuleFit uses too.
- rulefit.py: candidate terms, their selection, and their weights.
- result.py, plot.py: the `Surrogate`.
"""
