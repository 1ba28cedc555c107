"""Values of products of inputs, in time linear in the rows plus the background's.

A coalition's worth is the product of the row's known factors times the background's mean product
of the rest. So each value is a fixed weighted sum of the row's partial products.
"""

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans
from whyfit._predictor.joint import Products, multiplied
from whyfit._settings import rows_per_batch
from whyfit._shapley.joint_shap.enumeration import (
    Reference,
    cells_of,
    coalitions,
    require_few,
    worth_weights,
)

_BACKGROUND_ROWS = 256  # at a time. It is fixed, since it decides the order of summation.


class ProductTerms:
    """The products, for one score. A matrix has a row for each cell and fold of the background."""

    def __init__(self, terms: Products, players: Ints, count: int, background: Reference) -> None:
        folds = background.folds()
        one, weights = len(players), terms.weights @ terms.mix[:, 0]
        owners = np.append(players, count)[terms.factors]  # the factor 1 sorts last
        teams = np.sort(owners, axis=1)
        teams[:, 1:][teams[:, 1:] == teams[:, :-1]] = count
        teams.sort(axis=1)
        sizes = (teams < count).sum(axis=1)
        require_few(int(sizes.max()))
        chosen = {size: np.flatnonzero(sizes == size) for size in np.unique(sizes).tolist()}
        parts = []
        for size, own in chosen.items():
            place = (owners[own, :, None] == teams[own, None, :size]).argmax(axis=2)
            known = coalitions(size)[:, place]  # [coalitions, products, factors]
            parts.append(np.where(known, terms.factors[own], one).reshape(-1, owners.shape[1]))
        self._partial, which = np.unique(np.sort(np.vstack(parts)), axis=0, return_inverse=True)
        sums = np.zeros((len(self._partial), len(folds)))
        for own_sums, (columns, mass) in zip(sums.T, folds, strict=True):
            for block in spans(len(mass), _BACKGROUND_ROWS):
                own_sums += (multiplied(columns[:, block], self._partial) * mass[block]).sum(axis=1)
        by_size = np.split(which.ravel(), np.cumsum([len(part) for part in parts])[:-1])
        self._blocks = []
        for (size, own), flat in zip(chosen.items(), by_size, strict=True):
            # The coalitions in reverse are their complements.
            numbers = flat.reshape(-1, len(own))
            worth = sums[numbers[::-1]] * weights[own, None]
            self._blocks.append((teams[own, :size], numbers, worth))
        self._count, self._matrices = count, dict[bool, sparse.csr_array]()
        self.cost = 4.0 * which.size * (owners.shape[1] + len(folds))

    def _matrix(self, paired: bool, cells: int, folds: int) -> sparse.csr_array:
        """From the partial products to the values."""
        entries = []
        for teams, numbers, worth in self._blocks:
            # [coalitions, products, own cells, folds]
            weights = worth_weights(teams.shape[1], paired)[:, None, :, None] * worth[:, :, None]
            lines = cells_of(teams, self._count, paired)[:, :, None] * folds + np.arange(folds)
            where = lines, numbers[:, :, None, None]
            entries.append([part.ravel() for part in np.broadcast_arrays(weights, *where)])
        weights, lines, numbers = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((weights, (lines, numbers)), (cells * folds, len(self._partial)))

    def add(self, columns: Floats, paired: bool, totals: Floats) -> None:
        cells, folds, rows = totals.shape
        if paired not in self._matrices:
            self._matrices[paired] = self._matrix(paired, cells, folds)
        for batch in spans(rows, rows_per_batch(4 * len(self._partial) + cells * folds)):
            values = self._matrices[paired] @ multiplied(columns[:, batch], self._partial)
            totals[:, :, batch] += values.reshape(cells, folds, -1)
