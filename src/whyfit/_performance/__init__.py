"""Performance: how good a model's predictions are, for whom, and beside another model.

Each metric comes with its influence function, which is each row's part in its sampling error.
Summed within clusters, that gives its interval. Subtracted row by row, it gives the paired interval
of a difference between two models. Nothing is resampled, so the cost is a few sorts. See Wilson
(1927), "Probable inference, the law of succession, and statistical inference", JASA 22, and DeLong,
DeLong and Clarke-Pearson (1988), Biometrics 44(3).

In reading order:

- `performance`: the public function, and `measure`, which the report shares.
- `pairing`: two models at one cut-off.
- `segments`: the rows by level or quantile bin, which the audit shares.
- `outcomes`: decisions, chances and rates beside what happened, which the audit shares too.
- `predictions`: which metrics suit a model, and all that it is asked for them.
- `metrics`, `ks`: each metric on some rows. `intervals`: from an influence function to its ends.
- `tables`: calibration, the ROC and lift curves, the confusion and the swap set.
- `result`, `plot`: the `Performance`.
"""
