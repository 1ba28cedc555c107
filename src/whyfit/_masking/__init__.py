"""Removing features from a model: which are removed together, and what stands in for them.

A model needs every column, so an explanation "removes" one by filling it from other rows and
averaging the predictions. See Covert, Lundberg and Lee (2021), "Explaining by removing: a unified
framework for model explanation", JMLR 22(209).

In reading order:

- `background`: the rows that stand in, their weights, the borderline, and a sample's error.
- `rare_rows`: that error where the sample missed the only rows that show an effect.
- `players`: the columns, or groups of columns, that are removed together.
- `association`: how strongly columns go together, for finding such groups.
- `game`: what a coalition of known players is worth.
- `interventional`: the game that fills the others from any background row; `mixing` is its kernel.
- `conditional`: the games that fill them to suit the known ones.
- `marginals`: each column's own distribution, from which LIME and anchors draw cells.
- `typical`: the background's usual cells, which reasons quote.
- `batching`: how many mixed rows a model is sent at once.
"""
