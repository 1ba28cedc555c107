"""Rows that take some cells from the row being explained, and the rest from a background row."""

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel


@kernel
def mix_rows(
    rows: Floats, background: Floats, present: Bools, design: Ints, first: int, mixed: Floats
) -> None:
    """Fill `mixed` with a stretch, from `first` on, of all (row, coalition, background row).

    `present` is ``[designs, coalitions, columns]``, and `design` says which one each background
    row follows. `rows` and `background` are ``[n, columns]``. The background row changes fastest,
    so a coalition's predictions lie together.
    """
    other = first % len(background)
    coalition = first // len(background) % present.shape[1]
    row = first // len(background) // present.shape[1]
    for at in range(len(mixed)):
        followed = design[other]
        for column in range(mixed.shape[1]):
            own, theirs = rows[row, column], background[other, column]
            mixed[at, column] = own if present[followed, coalition, column] else theirs
        other += 1
        if other == len(background):
            other, coalition = 0, coalition + 1
            if coalition == present.shape[1]:
                coalition, row = 0, row + 1
