"""LinearSHAP and TreeSHAP for a large sparse matrix, whose values are as sparse as its rows.

A linear term's value is the term less its mean. So the cells that are not stored all share one
value in each column, and the means need only the stored entries. Trees give nothing to the columns
that they never test, and TreeSHAP runs on a dense table of the others. A sum of both gets the sum.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes, counted, refuse_options, seed
from whyfit._estimates import deal
from whyfit._masking.background import Background, read_background
from whyfit._masking.players import Players, players_of
from whyfit._parallel import spans, track
from whyfit._predictor.bound import BoundModel, per_output, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.sparse_data import SparseData, on_sparse_rows
from whyfit._predictor.sparse_structure import MOST_CELLS, SparseStructure, read_sparse_structure
from whyfit._predictor.structure import Unreadable, require_agreement
from whyfit._results.sparse_attribution import Shifted, SparseAttribution
from whyfit._settings import rows_per_batch
from whyfit._shapley.joint_shap.parts import Growth
from whyfit._shapley.routes import Options
from whyfit._shapley.tree_shap import path_dependent, prepared
from whyfit._shapley.tree_shap.plan import plans_by_score
from whyfit._shapley.tree_shap.wide import game_of
from whyfit._table.sparse import SparseRows
from whyfit._trees.ensemble import LEAF, Trees

_SAMPLE_CELLS, _SAMPLE_SIZES = 2**22, (100, 2_000)
_FOLDS = 8
_ROWS_CHECKED = 128
_FEW_STORED = 10  # entries of a column in a sample: too few for their spread to show its error


class _Part(NamedTuple):
    """The values of the trees or of the terms, by player."""

    values: Shifted
    std_error: Shifted
    baseline: float
    background: Background | None


def sparse_values(p: Predictor, X: Any, options: Options) -> SparseAttribution:
    """`shapley` for a predictor that holds a `SparseData`."""
    data, chosen_seed = p._sparse, seed(options.random_state)
    assert data is not None
    _refuse_dense_options(data, options)
    corner, by_covers = bind(p, corner=True), options.removal == "tree_path"
    corner.threshold()  # which is found on a table's rows, and then kept
    model = replace(on_sparse_rows(corner), data=SparseRows(data.matrix), weights=data.weights)
    rows = model.read(X)[1].values
    reference = read_background(model, options.background, chosen_seed)[1]
    players = Players(data.names, np.arange(len(data.names)))
    if options.groups is not None:
        every = replace(corner, schema=data.schema(range(len(data.names))))
        players = players_of(every, options.groups)
    try:
        structure = _checked_structure(corner, model, data, "tree" if by_covers else options.method)
        prediction = structure.check(model, rows)
        if reference.whole.rows is not model.data:
            structure.check(model, reference.sample(_ROWS_CHECKED, 0).rows)
        parts = [_of_terms(model, structure, rows, reference, players)]
        if len(structure.tested):
            own = None if by_covers else reference
            parts.append(_of_trees(model, structure, rows, own, players, chosen_seed))
        values = sum((part.values for part in parts[1:]), parts[0].values)
        baseline = sum(part.baseline for part in parts) + structure.constant
        size = structure.wide.size + abs(baseline) + values.row_sizes()
        require_agreement(baseline + values.row_sums(), prediction, structure.precision, size)
    except Unreadable as reason:
        raise ValueError(
            "A large sparse matrix can be explained only through a model's trees or linear terms, "
            f"and this model's cannot be used, because {reason}. Use units in which they add up, "
            "such as 'log_odds' or 'raw'; apply a Pipeline's steps first, and give the Predictor "
            "its last one; or keep fewer rows and columns."
        ) from None
    used = parts[-1].background
    provenance = provenance_of(
        model,
        structure.wide.kind,
        exact=used is None or not used.is_sampled,
        removal=options.removal,
        background_size=None if used is None else len(used),
        seed=chosen_seed,
        borderline=reference.borderline,
    )
    return SparseAttribution(  # type: ignore[call-arg]
        features=players.names,
        baseline=np.full(len(rows), baseline),
        prediction=prediction,
        provenance=provenance,
        _effects=values,
        _errors=sum((part.std_error for part in parts[1:]), parts[0].std_error),
        _stored=Shifted.of(rows.matrix, np.full(len(data.names), data.layout.absent)),
        _names=None if options.groups is None else data.names,
        _of_column=players.of_column,
        _is_array=data.layout.is_array,
        _counts=data.layout.counts,
        _typical=None if used is None else _typical_cells(reference, data),
    )


def _refuse_dense_options(data: SparseData, options: Options) -> None:
    for name, refused in (
        ("removal", options.removal == "conditional"),
        ("method", options.method not in ("auto", "tree", "linear")),
        ("groups", options.groups == "auto"),
    ):
        if refused:
            raise data.refusal(f"{name}={getattr(options, name)!r} works on a dense table")
    reason = "to a large sparse matrix, where no coalitions are sampled"
    refuse_options(reason, budget=options.budget, tol=options.tol)
    if options.removal == "tree_path":
        reason = "to removal='tree_path', which uses the trees' own counts"
        refuse_options(reason, background=options.background)


def _checked_structure(
    corner: BoundModel, model: BoundModel, data: SparseData, kind: str
) -> SparseStructure:
    structure = read_sparse_structure(corner, data)
    if not structure.wide.link.is_identity:
        raise Unreadable(f"they do not add up in {model.units} units")
    if kind not in ("auto", structure.wide.kind):
        raise Unreadable(f"it is not a {kind} model")
    _check_on_mixtures(model, data, structure)
    return structure


@per_output
def _check_on_mixtures(model: BoundModel, data: SparseData, structure: SparseStructure) -> None:
    """A model may overrule its parts on rows that only mixing makes."""
    random = np.random.default_rng(0)
    first, second = (
        data.matrix[random.integers(data.matrix.shape[0], size=_ROWS_CHECKED)] for _ in range(2)
    )
    taken = random.random(len(data.names)) < 0.5
    mixed = sparse.hstack([first[:, taken], second[:, ~taken]], format="csr")
    mixed = mixed[:, np.argsort(np.argsort(~taken, kind="stable"))]
    both = sparse.vstack([first, mixed], format="csr")
    structure.check(model, SparseRows(data.layout.compressed(both, "data")))


def _by_player(players: Ints, count: int) -> Any:
    """The matrix that adds up each player's columns."""
    return sparse.csr_array(
        (np.ones(len(players)), players, np.arange(len(players) + 1)), (len(players), count)
    )


def _of_terms(
    model: BoundModel,
    structure: SparseStructure,
    rows: SparseRows,
    background: Background,
    players: Players,
) -> _Part:
    joined, error = _by_player(players.of_column, len(players)), np.zeros(len(players))
    own, absent = structure.terms(rows.matrix)
    is_usual = background.rows is model.data and len(players) == len(players.of_column)
    mean = (
        _data_means(model, structure)
        if is_usual
        else _term_moments(structure, background, joined)[0]
    )
    if background.is_sampled:
        # All the rows are at hand, so the error is known even where the sample has no entry.
        first, second = _term_moments(structure, background.whole, joined)
        whole, share = len(background.whole), 1 / len(background) - 1 / background.population
        error = np.sqrt((second - first**2).clip(0) * whole / (whole - 1) * share)
    values = Shifted.of(own @ joined, 0.0 - mean)
    errors = Shifted.of(sparse.csr_array((len(rows), len(players))), error)
    return _Part(values, errors, float(absent.sum() + mean.sum()), background)


@per_output
def _data_means(model: BoundModel, structure: SparseStructure) -> Floats:
    width = structure.layout.width
    means: Floats = _term_moments(
        structure, Background.of(model), _by_player(np.arange(width), width)
    )[0]
    return means


def _term_moments(structure: SparseStructure, background: Any, joined: Any) -> Floats:
    """Each player's mean term and mean square, counted from those of absent cells."""
    moments, shares = np.zeros((2, joined.shape[1])), background.shares
    for batch in spans(len(background), 4_096) if len(structure.wide.weights) else ():
        terms = structure.terms(background.rows.matrix[batch])[0] @ joined
        moments += shares[batch] @ terms, shares[batch] @ terms.power(2)
    return moments


def _of_trees(
    model: BoundModel,
    structure: SparseStructure,
    rows: SparseRows,
    background: Background | None,
    players: Players,
    seed: int,
) -> _Part:
    kept, trees = structure.tested, structure.trees()
    columns = structure.wide.inputs.owner[kept]
    playing, player = np.unique(players.of_column[columns], return_inverse=True)
    ready, used = _prepared(model, structure, player, background, seed)
    floor = np.zeros(len(playing))
    if used is not None and used.is_sampled:
        floor = np.bincount(player, _rare_entry_errors(trees.trees, columns, used)).astype(float)
        if background is not None and background.is_default:
            used.note_thinning(model.notes)
    at_once = min(ready.scores[0].game.rows_per_batch(False), rows_per_batch(16 * len(kept)))
    values, errors, spread = [], [], _by_player(playing, len(players))
    for batch in track(spans(len(rows), at_once), "Tree Shapley values"):
        own, error = ready.values(structure.tree_inputs(rows.matrix[batch]))
        beyond = own.shape[:2] if error is None else (error[..., 0] - floor).clip(0)
        values.append(sparse.csr_array(own[..., 0]) @ spread)
        errors.append(sparse.csr_array(beyond) @ spread)
    return _Part(
        Shifted.of(sparse.vstack(values, format="csr"), np.zeros(len(players))),
        Shifted.of(sparse.vstack(errors, format="csr"), floor @ spread),
        float(ready.baseline[0]),
        used,
    )


@per_output
def _last_default(model: BoundModel) -> dict[Any, Any]:
    """What was prepared last for the predictor's own rows, so that the next call is quick."""
    return {}


def _prepared(
    model: BoundModel,
    structure: SparseStructure,
    player: Ints,
    background: Background | None,
    seed: int,
) -> tuple[prepared.TreeShap, Background | None]:
    """The game, and the sparse rows of the background that it has."""
    trees, kept, count = structure.trees(), structure.tested, int(player.max()) + 1
    if background is None:
        if np.isnan(trees.trees.cover).any():
            raise Unreadable("its terms are tables, which have no branches to count")
        plans = plans_by_score(path_dependent.gate_empty_splits(trees.trees), player)
        return prepared.by_covers(trees, plans, player, count, Background.of(model), False), None
    last, key = _last_default(model), (player.tobytes(), seed, background.borderline)
    if background.is_default and (found := last.get(key)):
        return found  # type: ignore[no-any-return]
    plans, most = plans_by_score(trees.trees, player), MOST_CELLS // len(kept)
    size = prepared.affordable_size(plans[0], len(background), Growth())
    if size < len(background) or size > most:
        size = min(size, most, int(np.clip(_SAMPLE_CELLS // len(kept), *_SAMPLE_SIZES)))
    used: Any = background.affordable(size, seed, Notes())
    if len(used) > most:
        raise ValueError(
            f"The trees test {counted(len(kept), 'column')}, which are made dense in each "
            f"background row. Pass a background of at most {counted(most, 'row')}."
        )
    inputs = structure.tree_inputs(used.rows.matrix)
    # Each fold keeps sums for every player, and a forest has tens of thousands.
    fold = deal(len(used), _FOLDS, seed) if used.is_sampled else None
    game: Any = game_of(trees.trees, plans[0], player, inputs, used.weights, fold)
    baseline = float(used.mean(trees.scores(inputs)[:, 0]))
    ready = prepared.TreeShap((prepared.Score(game, baseline, used, trees.size),))
    if background.is_default:
        last.clear()
        last[key] = ready, used
    return ready, used


def _rare_entry_errors(trees: Trees, columns: Ints, sample: Any) -> Floats:
    """For each input whose column is seldom stored, the error of a count so small.

    A sample may have none of its entries, and then shows no spread. But their share of all the rows
    is known, and the trees' own counts say how far one moves a prediction.
    """
    whole = sample.whole
    stored = _column_means(whole, np.ones(whole.rows.matrix.nnz))[columns]
    levels, nodes, reach = [], trees.starts[:-1], np.ones(len(trees.feature))
    cover = np.nan_to_num(trees.cover, nan=1.0) + np.finfo(float).tiny
    while len(nodes := nodes[trees.feature[nodes] != LEAF]):
        left, right = nodes + 1, trees.right[nodes]
        share = cover[left] / (cover[left] + cover[right])
        reach[left], reach[right] = reach[nodes] * share, reach[nodes] * (1 - share)
        levels.append((nodes, share))
        nodes = np.concatenate([left, right])
    mean, effect = trees.value.copy(), np.zeros(len(columns))
    for nodes, share in reversed(levels):
        lead = mean[nodes + 1] - mean[trees.right[nodes]]
        mean[nodes] = mean[trees.right[nodes]] + share * lead
        np.add.at(effect, trees.feature[nodes], reach[nodes] * np.abs(lead))
    error = effect * np.sqrt(stored * (1 / len(sample) - 1 / sample.population))
    return np.where(stored * len(sample) < _FEW_STORED, error, 0.0)


def _column_means(background: Any, entries: Floats) -> Floats:
    """Over the background, of a number for each stored entry, and 0 for each absent one."""
    matrix = background.rows.matrix
    shares = np.repeat(background.shares, np.diff(matrix.indptr))
    return np.bincount(matrix.indices, shares * entries, matrix.shape[1]).astype(float)


def _typical_cells(background: Any, data: SparseData) -> Floats | None:
    """A cell is compared with 0 where most rows have none, and otherwise with nothing."""
    cells = background.rows.matrix.data
    if np.isnan(data.layout.absent):
        return None
    return np.where(_column_means(background, 1.0 * (cells != 0)) < 0.5, 0.0, np.nan)
