"""Opening another library's saved model, and learning from it how to read a table file.

In reading order:

- ``loading``: recognises a file by its content, and opens it without running untrusted code.
- ``validation``: checks a booster's file before its library sees it.
- ``column_types``: whether the model takes each raw column as a number or as levels.
- ``booster_columns``: the same for XGBoost, LightGBM and CatBoost.
- ``untaken``: the cells that a model cannot take, or has not met.
"""
