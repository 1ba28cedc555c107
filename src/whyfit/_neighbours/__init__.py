"""Explanations by real rows.

In reading order:

- `similar`: the rows nearest to a given one, by the distance of Gower (1971), "A general
  coefficient of similarity and some of its properties".
- `prototypes`: a few rows that stand for a table, and a few that they stand for badly, by the
  MMD-critic of Kim, Khanna and Koyejo (2016), "Examples are not enough, learn to criticize!".
"""
