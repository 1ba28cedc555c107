"""Penalised generalised linear models on arrays: a family, a design and a penalty.

The solver minimises the family's weighted mean half deviance plus an elastic net, along a path of
falling alphas with warm starts, as glmnet does (Friedman, Hastie and Tibshirani, 2010). Working
sets come from the KKT conditions, and a duality gap certifies the answer.

The problem, in reading order:

- `family`: the Gaussian, binomial, multinomial and Tweedie losses, with offsets.
- `design`, `coded`: dense and sparse matrices, and categories held as a byte for each row. The
  kernels of the dense one, and of the families, are in `passes`.
- `penalty`: the elastic net on blocks, with penalty factors, standardising and signs.
- `optimality`: the KKT conditions and the duality gap.

The method:

- `path`: `Solver`, which takes any family on any design.
- `working_set`: the outer loop of every wide problem, which solves on a few columns and checks
  the rest.
- `newton`: one proximal Newton step. Its subproblem goes to `quadratic` if the Hessian is small
  enough to form, and otherwise to `matrix_free`.
- `least_squares`: the fast path of the Gaussian family with single coefficients as blocks. It has
  the same penalty, working-set loop and tests of optimality.
"""
