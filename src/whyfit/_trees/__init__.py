"""The common format of tree ensembles, and the kernels that several methods run on it.

Every library's trees are read into the same flat arrays, with nodes in preorder, so each algorithm
on trees is written once. In reading order:

- ``ensemble``: the format, and the rule that sends a row left or right.
- ``links``: from the sums of the trees to the number that is explained.
- ``walk``: the scores of rows.
- ``mixed``: the scores of many mixtures of two rows, in one pass over each tree.
- ``no_refcount`` and ``simd``: the decorators and vector operations that tree kernels share.
"""
