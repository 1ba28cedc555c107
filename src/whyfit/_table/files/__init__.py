"""Tables in files, as people really save them. Nothing is changed or dropped on a guess.

In reading order:

- `options` and `cells`: what a user or a model says about a file, and one cell as text.
- `grid`: `csv`, calamine and pyarrow turn bytes into cells. `layout` finds the table among them.
- `reader`: a file's cells, and the frames that are typed from them.
- `values`, `spelling` and `typed`: the ways to write a value, which of them a column uses, and the
  column's values. `totals` refuses rows of sums.
- `writer`: the command's output.
"""
