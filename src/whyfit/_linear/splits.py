"""The folds of a least-squares search, and the keywords that go to a splitter."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from whyfit._arrays import Ints
from whyfit._checks import listing
from whyfit._linear.inputs import Data


def splitter_router(estimator: Any) -> Any:
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    mapping = MethodMapping().add(caller="fit", callee="split")
    return router.add(splitter=estimator.cv, method_mapping=mapping)


def route(
    estimator: Any, sample_weight: Any, params: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `fit` that go to the splitter, and those that go to the scorer."""
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params)
        scoring = dict(routed["scorer"]["score"]) if "scorer" in routed else {}
        return dict(routed["splitter"].get("split", {})), scoring
    if unknown := set(params) - {"groups"}:
        raise ValueError(
            f"fit takes sample_weight and groups; got {listing(sorted(unknown))}. Other keywords "
            "need sklearn.set_config(enable_metadata_routing=True)."
        )
    return params, {}


def read_splits(cv: Any, data: Data, params: dict[str, Any]) -> list[tuple[Ints, Ints]]:
    everything, splits = np.arange(len(data.y)), []
    y = data.y[:, 0] if data.y.shape[1] == 1 else data.y
    for number, (train, test) in enumerate(check_cv(cv).split(data.X, y, **params)):
        split = everything[train], everything[test]
        for rows, side in zip(split, ("training", "held-out"), strict=True):
            if not (len(rows) if data.weights is None else data.weights[rows].any()):
                raise ValueError(
                    f"Fold {number} has no {side} row with a weight above zero; "
                    "drop the rows of zero weight, or pass other folds as cv."
                )
        splits.append(split)
    if not splits:
        raise ValueError("cv gave no folds. A generator is empty after one use; pass a list.")
    return splits
