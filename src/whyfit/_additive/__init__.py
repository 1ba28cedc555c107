"""Generalised additive models with pairs (GA2M), fitted as one ridge regression.

Each term is a table over the cells of one or two columns, with a Gaussian process as its prior.
The priors' variances are learnt from the marginal likelihood, so there is no boosting, bagging or
cross-validation, and the posterior gives the bands. See Wood (2017), Generalized Additive Models,
and Lou and others (2013), Accurate intelligible models with pairwise interactions.

In reading order:

- `model`: `fit_additive` and its estimators. `record`: all that a fitted model knows.
- `cells`: a column as steps or levels. `priors`: the shapes that a term can take over them.
- `fit`: from rows to cells, and from the search to the record.
- `search`: curves, then pairs, then the drop of noise. `selection`: the evidence for each.
- `evidence`: coefficients and variances. `monotone`: curves that keep a direction.
- `scorecard`: `fit_scorecard`. `round_cuts`: where it may cut. `bins`: where it does. `points`:
  the rounding. `card`: its record. `card_table`: the table that it prints.
- `rows`, `kernels`: the sums over rows that all of this needs.
- `partitioned`: the same fit of a Dask DataFrame. `tallies`: its columns, without their rows.
- `terms`, `effect`, `plot`: the summary, one term as an `Effect`, and the picture of them all.
- `steps`: the model in the form that the `Predictor` reads.
"""
