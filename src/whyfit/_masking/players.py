"""Players: the columns, or groups of columns, that are present or absent together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._arrays import Ints
from whyfit._checks import Notes
from whyfit._predictor.bound import BoundModel

NOBODY = -1  # the player of a column that the model ignores, so that any cell may stand in it
STRONG = 0.7  # the association from which groups="auto" joins columns
_MAX_CLUSTERED = 5_000  # columns; every pair of them is compared


@dataclass(frozen=True)
class Players:
    names: tuple[str, ...]
    of_column: Ints  # [columns]: the player that each column belongs to

    def __len__(self) -> int:
        return len(self.names)

    @property
    def columns(self) -> tuple[tuple[int, ...], ...]:
        """Each player's columns."""
        members: list[list[int]] = [[] for _ in self.names]
        for column, player in enumerate(self.of_column):
            members[player].append(column)
        return tuple(map(tuple, members))


def _associated_groups(model: BoundModel) -> dict[str, list[str]]:
    """Clusters whose columns have a strong mean association, named after their members."""
    from scipy.cluster import hierarchy

    from whyfit._masking.association import association_matrix

    schema = model.schema
    if len(schema) == 1:
        return {}
    if len(schema) > _MAX_CLUSTERED:
        raise ValueError(
            f"groups='auto' compares every pair of columns, so it takes at most "
            f"{_MAX_CLUSTERED:,}; got {len(schema):,}. Pass a mapping from names to columns."
        )
    distances = 1 - association_matrix(schema, model.data, model.weights)
    distances[model.offsets, :] = distances[:, model.offsets] = len(schema) ** 2  # so never joined
    merges = hierarchy.linkage(distances[np.triu_indices(len(schema), 1)], "average")
    clusters: dict[int, list[str]] = {}
    for column, cluster in zip(
        schema.columns, hierarchy.fcluster(merges, 1 - STRONG, "distance"), strict=True
    ):
        clusters.setdefault(cluster, []).append(column.name)
    groups = {}
    for names in clusters.values():
        if len(names) > 1:
            name = " + ".join(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"])
            groups[f"{name} (group)" if name in schema.names else name] = names
    return groups


def players_of(model: BoundModel, groups: Any, notes: Notes | None = None) -> Players:
    """A column in no group plays alone. A group stands where its first column does.

    ``groups="auto"`` finds the groups in the predictor's data, leaving out any offset, and lists
    them in `notes`, which are by default the model's.
    """
    schema, notes = model.schema, model.notes if notes is None else notes
    if groups is None:
        return Players(schema.names, np.arange(len(schema)))
    if isinstance(groups, str) and groups == "auto":
        groups = _associated_groups(model)
        found = "; ".join(", ".join(names) for names in groups.values())
        notes.add(
            f"groups='auto' joined the columns with an association of {STRONG} or more: "
            f"{found or 'there are none'}."
        )
    if not isinstance(groups, Mapping):
        raise (ValueError if isinstance(groups, str) else TypeError)(
            "groups must be 'auto' or map a name to columns, like {'size': ['area', 'rooms']}; "
            f"got {groups!r}."
        )
    group_of: dict[int, str] = {}
    for name, members in groups.items():
        positions = schema.positions(members, f"groups[{name!r}]")
        if not positions:
            raise ValueError(f"groups[{name!r}] is empty; list its columns or remove it.")
        for at in positions:
            if group_of.setdefault(at, str(name)) != str(name):
                raise ValueError(
                    f"Column {schema.names[at]!r} is in both {group_of[at]!r} and {name!r}; "
                    "a column can be in only one group."
                )
    for at, name in enumerate(schema.names):
        if at not in group_of and name in group_of.values():
            raise ValueError(f"The group {name!r} is named like a column outside it; rename it.")
    owners = [group_of.get(at, name) for at, name in enumerate(schema.names)]
    player = {name: at for at, name in enumerate(dict.fromkeys(owners))}
    return Players(tuple(player), np.array([player[name] for name in owners]))
