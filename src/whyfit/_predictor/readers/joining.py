"""Several models' structures as one: their inputs side by side, and their trees in turn."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints, differs
from whyfit._predictor.readers import probing
from whyfit._predictor.structure import Inputs, Structure, double_precision, single_precision
from whyfit._table import Schema
from whyfit._trees.ensemble import LEAF, Trees
from whyfit._trees.links import Link

# Numbers that a library may round, or take for a gap.
_AWKWARD = np.array([np.nan, 0, 1e-40, -1e-36, 1 / 3, -7 / 3, -1, -999, 1e15 / 7, np.inf, -np.inf])


@dataclass(frozen=True, eq=False)
class View:
    """A table that members are given: the predictor's own, or the array that a bag makes of one."""

    schema: Schema
    sample: Floats  # reference rows from all over it
    parent: "View | None" = None
    made: Inputs | None = None  # its columns, from the parent's

    def rows(self, known: dict["View | None", Floats]) -> Floats:
        """`known` holds the predictor's matrix under None, and keeps what is made of that."""
        if self.parent is None or self.made is None:
            return known[None]
        if self not in known:
            known[self] = self.made.of(self.parent.rows(known))
        return known[self]

    @property
    def layers(self) -> list[Inputs]:
        """What leads to it, from the last step back to the first."""
        return [self.made, *self.parent.layers] if self.parent and self.made else []


@dataclass(frozen=True, eq=False)
class Part:
    """One member's structure, whose inputs come from a view. Its link plays no part here."""

    structure: Structure
    view: View
    is_direct: bool = False  # whether a library codes the view's cells, with no steps between


class Score(NamedTuple):
    """A weighted sum of parts' scores, each named by its part and its position there."""

    weights: tuple[tuple[tuple[Part, int], float], ...]
    constant: float = 0.0
    noise: float = 0.0  # rounding that the model adds on the way, besides its parts' own


def joined(scores: Sequence[Score], link: Link) -> Structure:
    """One structure with these scores."""
    k, mixes = len(scores), dict[Part, Floats]()  # each from a part's scores to ours
    for at, score in enumerate(scores):
        for (part, which), weight in score.weights:
            mixes.setdefault(part, np.zeros((part.structure.n_scores, k)))[which, at] += weight
    inputs, places = _side_by_side(list(mixes))
    has_terms = any(len(part.structure.weights) for part in mixes)
    weights = np.zeros((len(inputs.owner) * has_terms, k))
    intercept, forests, joint = np.array([score.constant for score in scores]), [], []
    for (part, mix), place in zip(mixes.items(), places, strict=True):
        own = part.structure
        intercept += (own.intercept + own.trees.base) @ mix
        if len(own.weights):
            np.add.at(weights, place, own.weights @ mix)
        forests += [
            _weighted(own.trees, mix[:, at], int(at), place) for at in np.flatnonzero(mix.any(0))
        ]
        joint += [terms.times(mix).moved(place) for terms in own.joint]
    whole = Structure.of_terms(weights, intercept, inputs, link)
    if forests := [trees for trees in forests if len(trees.score)]:
        whole = replace(whole, trees=_in_turn(forests, intercept), intercept=np.zeros(k))
    whole = replace(whole, joint=tuple(joint))
    return replace(whole, precision=_precision(whole, scores, mixes))


def _weighted(trees: Trees, weights: Floats, score: int, place: Ints) -> Trees:
    """The trees whose own score has a weight, scaled by that, for one of our scores."""
    sizes, weight = np.diff(trees.starts), weights[trees.score]
    kept = weight != 0
    nodes = np.flatnonzero(np.repeat(kept, sizes))
    starts = np.append(0, np.cumsum(sizes[kept]))
    moved = np.repeat(starts[:-1] - trees.starts[:-1][kept], sizes[kept])
    return trees._replace(
        starts=starts,
        score=np.full(kept.sum(), score),
        feature=np.append(place, LEAF)[trees.feature[nodes]],
        threshold=trees.threshold[nodes],
        missing_left=trees.missing_left[nodes],
        right=trees.right[nodes] + moved,
        bitset=trees.bitset[nodes],
        value=trees.value[nodes] * np.repeat(weight[kept], sizes[kept]),
        cover=trees.cover[nodes],
    )


def _in_turn(forests: list[Trees], base: Floats) -> Trees:
    nodes = words = 0
    for at, trees in enumerate(forests):
        forests[at] = trees._replace(
            starts=trees.starts[:-1] + nodes,
            right=np.where(trees.feature == LEAF, 0, trees.right + nodes),
            bitset=np.where(trees.bitset < 0, -1, trees.bitset + words),
        )
        nodes, words = nodes + len(trees.feature), words + len(trees.words)
    whole = Trees(*map(np.concatenate, zip(*forests, strict=True)))
    whole = whole._replace(starts=np.append(whole.starts, nodes), base=base)
    positions = ("starts", "score", "feature", "right", "bitset")
    return whole._replace(**{name: getattr(whole, name).astype(np.int32) for name in positions})


def _side_by_side(parts: list[Part]) -> tuple[Inputs, list[Ints]]:
    """All the parts' inputs, those that are the same only once; and where each part's stand."""
    sharing = Counter(part.view for part in parts if part.is_direct)
    probes = {view: _probe(view) for view, count in sharing.items() if count > 1}
    found: dict[Hashable, int] = {}
    places: list[Ints] = []
    sources: list[tuple[Inputs, View, Ints]] = []
    owners = []
    for part in parts:
        count, keys = len(found), _keys(part, probes.get(part.view))
        place = np.array([found.setdefault(key, len(found)) for key in keys], np.int64)
        distinct, first = np.unique(place, return_index=True)
        places.append(place)
        if len(new := first[distinct >= count]):
            sources.append((part.structure.inputs, part.view, new))
            owner = part.structure.inputs.owner[new]
            for layer in part.view.layers:
                owner = layer.owner[owner]
            owners.append(owner)
    every = (one for part in parts for one in (part.structure.inputs, *part.view.layers))
    tested = " or ".join(dict.fromkeys(one.tested for one in every if one.tested))
    return _gathered(sources, np.concatenate(owners), tested or None), places


def _gathered(sources: list[tuple[Inputs, View, Ints]], owner: Ints, tested: str | None) -> Inputs:
    def of(values: Floats) -> Floats:
        known: dict[View | None, Floats] = {None: values}
        return np.hstack([one.of(view.rows(known)).take(new, 1) for one, view, new in sources])

    def under(schema: Schema) -> Inputs:
        each = [(one.under(schema), view, new) for one, view, new in sources if one.under]
        return _gathered(each, owner, tested)

    widens = all(one.under and view.parent is None for one, view, _ in sources)
    return Inputs(of, owner, tested, under if widens else None)


def _probe(view: View) -> Floats:
    is_number = [column.kind in ("number", "integer") for column in view.schema.columns]
    ends = [np.fmin.reduce(view.sample), np.fmax.reduce(view.sample)]
    return np.vstack([view.sample[:32], *ends, np.where(is_number, _AWKWARD[:, None], ends[0])])


def _keys(part: Part, probe: Floats | None) -> list[Hashable]:
    """Inputs are the same if each is one column of numbers as it stands, or rounded to float32."""
    inputs = part.structure.inputs
    keys: list[Hashable] = [(part, at) for at in range(len(inputs.owner))]
    if probe is None or not part.is_direct:
        return keys
    try:
        with np.errstate(all="ignore"):
            coded, cells = inputs.of(probe), probe[:, inputs.owner]
    except (ValueError, OverflowError):  # it takes some column's numbers for labels
        return keys
    for dtype in (np.float32, np.float64):
        for at in np.flatnonzero(~differs(coded, cells.astype(dtype).astype(float)).any(axis=0)):
            if part.view.schema.columns[inputs.owner[at]].kind in ("number", "integer"):
                keys[at] = (part.view, inputs.owner[at], dtype)
    return keys


def _precision(whole: Structure, scores: Sequence[Score], mixes: dict[Part, Floats]) -> float:
    """The members' errors add up, though the members themselves may cancel, as in a difference."""
    own = np.array([part.structure.precision for part in mixes])
    is_single = own.max() >= single_precision(0)
    blending = (single_precision if is_single else double_precision)(len(mixes))
    errors = np.array([score.noise + blending * abs(score.constant) for score in scores])
    for (part, mix), precision in zip(mixes.items(), own, strict=True):
        errors += (precision + blending) * _size(part.structure, part.view) * np.abs(mix).sum(0)
    root = next(iter(mixes)).view
    while root.parent is not None:
        root = root.parent
    size = _size(whole, root)
    precision = float(errors.max() / size) if size > 0 else 0.0
    # Where nothing comes after the sum, a large intercept must not stretch the tolerance.
    return precision if whole.link.is_identity and precision else max(precision, blending)


def _size(structure: Structure, view: View) -> float:
    """Of what is added up for a typical row, signs aside."""
    size = np.abs(structure.intercept)
    if len(used := np.flatnonzero(structure.weights.any(axis=1))):
        inputs = np.abs(structure.inputs.of(view.sample)[:, used])
        size = size + np.nan_to_num(inputs).mean(axis=0) @ np.abs(structure.weights[used])
    return structure.size + float(size.max())


def view_of(schema: Schema, data: Floats) -> View:
    """The predictor's own table."""
    return View(schema, probing.scattered(data))
