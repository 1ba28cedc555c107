"""CatBoost's own path-dependent values, for models whose splits count combinations of columns."""

import sys

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import probing
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.structure import Unreadable, require_agreement
from whyfit._predictor.wrappers import unwrap


def own_values(model: BoundModel, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """The values ``[rows, columns]``, the baselines and the predictions. Raises `Unreadable`."""
    chain, catboost = unwrap(model.adapter.model), sys.modules["catboost"]
    booster, prediction = chain.final, model.predict(rows)
    owner: Ints = np.arange(rows.shape[1])
    if chain.steps:
        inputs = EstimatorInputs(chain, model.schema, model.data).inputs(Coding())
        probing.require_owners_shown(inputs, model.data)
        owner = inputs.owner
    try:
        pool = catboost.Pool(
            chain.transform(model.schema.decode(rows)),
            cat_features=booster.get_cat_feature_indices(),
            text_features=booster.get_text_feature_indices() or None,
        )
        theirs = np.asarray(booster.get_feature_importance(pool, type="ShapValues"))
    except catboost.CatBoostError as error:
        raise Unreadable(f"CatBoost gives no values for it ({error})") from None
    theirs = theirs.reshape(len(rows), -1, theirs.shape[-1])
    if len(model.adapter.classes) == 2:
        second = theirs[:, 0] if theirs.shape[1] == 1 else theirs[:, 1] - theirs[:, 0]
        own = second if model.position else -second
    else:
        own = theirs[:, model.position]
    require_agreement(own.sum(axis=1), prediction, 1e-6, np.abs(own).sum(axis=1))
    values = np.zeros(rows.shape)
    np.add.at(values.T, owner, own[:, :-1].T)
    model.notes.add(
        "The values are CatBoost's own, which share a combination of columns equally among them."
    )
    return values, own[:, -1], prediction
