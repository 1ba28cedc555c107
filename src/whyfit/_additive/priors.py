"""What a term may look like before the data are seen: its directions, and their variances.

A term is ``basis @ coefficients``, with independent normal coefficients. Their variances are
``theta @ spectra``: each row of `spectra` is one kind of shape, and its theta is learnt. So a
column finds out for itself whether it is straight, smooth, rough or nothing.

A curve's directions are the Karhunen-Loeve basis of a random walk along the column's ranks, which
is close to a cosine series. All kinds share it, and differ in how fast the variance falls with the
frequency, as Matern kernels do. That keeps the prior diagonal.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import linalg

from whyfit._additive.cells import AdditiveAxis
from whyfit._arrays import Floats, Ints

CURVE_DIRECTIONS, PAIR_DIRECTIONS = 128, 100
# The Matern smoothness plus a half, and the frequency at which the variance starts to fall.
_CURVES = {"smooth": (2.0, 3.0), "rough": (1.0, 3.0), "fine": (1.0, 50.0)}
_SURFACES = {"smooth pair": (2.0, 4.0), "rough pair": (1.0, 4.0), "fine pair": (1.0, 30.0)}
_FEWEST_ROWS, _PAIR_SUPPORT = 5, 25
_CLIPPED = 0.05  # of the rows at each end, so that outliers do not steer a line


class Prior(NamedTuple):
    axes: tuple[int, ...]
    basis: Floats  # [cells, directions]; each direction has mean 0 over the training rows
    kinds: tuple[str, ...]
    spectra: Floats  # [kinds, directions]; each kind gives the term a variance of about 1
    shares: Floats  # of the training weight: [cells], or for a pair [coarse cells, coarse cells]
    counts: Ints  # as shares, of the training rows


class Shapes(NamedTuple):
    """Directions over the cells of one axis."""

    basis: Floats
    frequencies: Floats  # NaN for the indicator of a level, code or gap

    def spectrum(self, shares: Floats, smoothness: float, corner: float) -> Floats:
        """With indicators as free as the broadest curve."""
        falling = (1 + (self.frequencies / corner) ** 2) ** -smoothness
        return _unit(np.nan_to_num(falling, nan=np.nanmax([*falling, 1e-9])), self.basis, shares)


def _unit(spectrum: Floats, basis: Floats, shares: Floats) -> Floats:
    """Partly over cells, not rows, or a nearly constant column's rare cells would be left free."""
    mass = (shares + (shares > 0) / np.count_nonzero(shares)) / 2
    return np.asarray(spectrum / (mass @ basis**2 @ spectrum))


def shapes_of(shares: Floats, steps: int, most: int) -> Shapes:
    """Curves over the first `steps` cells, and an indicator for each other cell that has rows."""
    curves, frequencies = _curves(shares[:steps], most)
    marked = steps + np.flatnonzero(shares[steps:])
    if not steps and len(marked) <= 2:  # the second indicator says nothing more
        marked = marked[1:]
    indicators = (np.arange(len(shares))[:, None] == marked) - shares[marked]
    basis = np.hstack([np.pad(curves, ((0, len(shares) - steps), (0, 0))), indicators])
    basis[shares == 0] = 0.0
    return Shapes(basis, np.append(frequencies, np.full(len(marked), np.nan)))


def _ranks(shares: Floats) -> Floats:
    """Halfway between going by rows and by distinct values, so that rare values keep apart."""
    mass = shares / shares.sum()
    return np.asarray((mass.cumsum() - mass / 2 + (np.arange(len(mass)) + 0.5) / len(mass)) / 2)


def _curves(shares: Floats, most: int) -> tuple[Floats, Floats]:
    """The slowest modes of a string that has these masses at these ranks, and their frequencies."""
    if len(shares) < 2:
        return np.zeros((len(shares), 0)), np.empty(0)
    shares = shares / shares.sum()
    mass = (shares + 1 / len(shares)) / 2
    root, pull = np.sqrt(mass), 1 / np.diff(_ranks(shares))
    diagonal = (np.append(pull, 0) + np.append(0, pull)) / mass
    squares, modes = linalg.eigh_tridiagonal(
        diagonal,
        -pull / (root[1:] * root[:-1]),
        lapack_driver="stev" if len(mass) < 40 else "stemr",
    )
    modes = modes[:, 1 : most + 1] / root[:, None]
    return modes - shares @ modes, np.sqrt(squares[1 : most + 1])


def curve_prior(at: int, axis: AdditiveAxis) -> Prior | None:
    """None if all but a few rows are in one cell."""
    fewest, steps = min(_FEWEST_ROWS, axis.counts.sum() / 20), axis.steps
    # A level, code or gap that too few rows have gets the average effect.
    shares = axis.shares * ((axis.counts >= fewest) | (np.arange(len(axis.counts)) < steps))
    shares /= shares.sum() or 1.0
    if np.count_nonzero(shares) < 2:
        return None
    basis, frequencies = shapes_of(shares, steps, CURVE_DIRECTIONS)
    spectra = {}
    if steps > 2:
        basis, frequencies = np.column_stack([basis, _line(axis)]), np.append(frequencies, np.inf)
        spectra["line"] = 1.0 * np.isinf(frequencies)
        for kind, (smoothness, corner) in _CURVES.items():
            spectra[kind] = np.nan_to_num((1 + (frequencies / corner) ** 2) ** -smoothness)
    elif steps == 2:
        spectra["levels"] = 1.0 * np.isfinite(frequencies)
    if np.isnan(frequencies).any():
        spectra["gap" if steps else "levels"] = 1.0 * np.isnan(frequencies)
    scaled = np.array([_unit(spectrum, basis, shares) for spectrum in spectra.values()])
    return _supported(Prior((at,), basis, tuple(spectra), scaled, axis.shares, axis.counts), fewest)


def _supported(prior: Prior, fewest: float) -> Prior | None:
    """Without the directions that rest on so few rows that an outlier would pass for an effect."""
    counts, squares = prior.counts.ravel(), prior.basis**2
    kept = (counts @ squares) ** 2 > 0.9 * fewest * (counts @ squares**2)
    kept &= counts @ squares > 1e-18 * counts.sum()  # else rounding is all that the rows have of it
    used = np.asarray(prior.spectra[:, kept].any(axis=1))
    if not used.any():
        return None
    kinds = tuple(compress(prior.kinds, used))
    return prior._replace(
        basis=prior.basis[:, kept], kinds=kinds, spectra=prior.spectra[used][:, kept]
    )


def _line(axis: AdditiveAxis) -> Floats:
    shares, points = axis.shares[: axis.steps], axis.points / np.abs(axis.points).max()
    line = points.clip(*np.interp([_CLIPPED, 1 - _CLIPPED], _ranks(shares), points))
    line = (line - shares @ line / shares.sum()) / np.ptp(line)
    return np.pad(line, (0, len(axis.shares) - axis.steps))


def coarse_shapes(axis: AdditiveAxis) -> tuple[Floats, Floats]:
    """The basis over an axis's coarse cells, and its spectrum for each kind of pair."""
    shares = np.bincount(axis.coarse, axis.shares).astype(np.float64)
    steps = int(axis.coarse[axis.steps - 1]) + 1 if axis.steps else 0
    shapes = shapes_of(shares, steps, len(shares))
    if not shapes.basis.size:
        return shapes.basis, np.empty(0)
    return shapes.basis, np.array([shapes.spectrum(shares, *kind) for kind in _SURFACES.values()])


def pair_prior(
    axes: tuple[int, int], sides: tuple[tuple[Floats, Floats], ...], joint: Floats
) -> Prior | None:
    """Products of the two sides' `coarse_shapes`. `joint` is from `Rows.joint_shares`."""
    shares, counts = joint[: len(sides[0][0]), : len(sides[1][0])].transpose(2, 0, 1)
    (rows, down), (columns, across) = sides
    spectra = (down[:, :, None] * across[:, None, :]).reshape(len(down), -1)
    sizes = np.outer(shares.sum(axis=1) @ rows**2, shares.sum(axis=0) @ columns**2).ravel()
    kept = np.argsort(-spectra[1] * sizes, kind="stable")[:PAIR_DIRECTIONS]
    first, second = np.divmod(kept, columns.shape[1])
    basis = _purified(rows[:, None, first] * columns[None, :, second], shares)
    basis = basis.reshape(-1, len(kept))
    prior = Prior(
        axes, basis, (*_SURFACES,), spectra[:, kept], shares.copy(), counts.astype(np.intp)
    )
    return _supported(prior, min(_PAIR_SUPPORT, counts.sum() / 10))


def _purified(surfaces: Floats, shares: Floats) -> Floats:
    """Without what either column alone could hold (Lengerich and others, 2020).

    Over the training rows, each surface then has mean 0 at every cell of either axis.
    """
    down, across = shares.sum(axis=1), shares.sum(axis=0)
    normal = np.block([[np.diag(down), shares], [shares.T, np.diag(across)]])
    weighted = surfaces * shares[:, :, None]
    sums = np.vstack([weighted.sum(axis=1), weighted.sum(axis=0)])
    means = np.linalg.pinv(normal, 1e-10, hermitian=True) @ sums
    pure = surfaces - means[: len(down), None] - means[None, len(down) :]
    return np.asarray(pure * (np.outer(down, across) > 0)[:, :, None])
