"""Counterfactual explanations: the cheapest change to a row that makes the model reach a goal.

The problem is that of Wachter, Mittelstadt and Russell (2018), "Counterfactual explanations without
opening the black box", with the constraints of Ustun, Spangher and Liu (2019), "Actionable recourse
in linear classification": minimise a weighted L1 cost over the rows that are allowed and that the
model sends to the goal. It is a mixed-integer program for a linear model, and is solved by branch
and bound for trees, with or without linear terms beside them. Both can prove their answer optimal.
Any other model gets a heuristic search. Whatever a search returns is checked against the model and
the constraints.

The problem, in reading order:

- counterfactuals.py: the three public functions.
- problem.py: what their rows share, and each row's goal (see `_predictor.goals`).
- describing.py: the goal, the changes and the notes in words.
- processes.py: a long batch on several cores.
- constraints.py: the user's `Constraints`.
- profile.py: each column's range, grid and spread, which give the default bounds, steps and costs.
- dummies.py: one-hot dummies folded into one category, so that searches need not know of them.
- axis.py, space.py: the values that one column may take, and the rows that are allowed.

The searches:

- solving.py: chooses one, asks it for several diverse rows, and checks them.
- score_goal.py, margin.py: the goal restated in the model's scores, before the link.
- knapsack.py: linear models.
- local_search.py: greedy search on a grid of values, which the next two start with.
- black_box.py: any model, guided by gaps.py.
- tree_search.py: trees, with its kernels in forest.py and branch_and_bound.py, whose arrays are
  in search_state.py.
- blend_search.py: trees with linear terms beside them, and term_bounds.py for the kernel's part.
"""
