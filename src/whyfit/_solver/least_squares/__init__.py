"""The fast path of the Gaussian family, whose Hessian XᵀX is the same at every solution.

One product XᵀX, the Gram matrix, therefore serves every alpha and every fold, and the rows are
read once. In reading order:

- `moments`: the Gram matrix with its means, which can be merged and taken apart. `rows` is a
  centred copy of X, for when there are too many columns for that.
- `elastic_net`: `LeastSquares`, which chooses among the next three.
- `active_set`: the exact solver on a Gram matrix, with an updated factor from `cholesky`.
- `working_set`: the same on a few columns at a time, with the KKT conditions checked on the rest.
- `sweeps`: coordinate descent, for supports too large to factor and for several targets.
- `ridge`: direct solves at one alpha. `spectrum`: every alpha, and leave-one-out errors, from one
  decomposition.
- `condensed`: a Gram matrix turned back into a few rows, for whatever takes only rows.
"""
