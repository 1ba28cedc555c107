"""A linear model of a raw table, with text, gaps and dates as they come.

Each column becomes blocks of standardised inputs, and a group lasso keeps or drops a block whole
(Yuan and Lin, 2006). The encoding is learned inside each fold, so the held-out losses that choose
the penalty have seen nothing of their rows. In reading order:

- `fit_linear`, `model`: the function, and the estimators that it returns.
- `base`: what they share with the additive models, which read tables in the same way.
- `reading`, `target`, `special_codes`: the rows, the target's family, and values that are codes.
- `partitioned`: the rows and the target of a Dask DataFrame.
- `columns`: penalty factors and directions.
- `encoding`: columns as inputs. `fit`: the search for alpha, the final fit and the bootstrap.
- `levels`: the levels that a model withholds, since they could point at someone.
- `reference`: summaries of the training rows, from which explanations make up a background.
- `record`: all that a fitted model knows, and what is saved. `summary`: its effects in a table.
"""
