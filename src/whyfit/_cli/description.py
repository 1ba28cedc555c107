"""The optional TOML file that describes the columns."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from whyfit._checks import suggestion
from whyfit._counterfactuals.constraints import Constraints
from whyfit._reasons.wording import SECTIONS as WORDING
from whyfit._table.files.reader import find_column, same_column

_SECTIONS = {"protected": list, "groups": dict, "constraints": dict} | dict.fromkeys(WORDING, dict)
_CONSTRAINTS = {
    **dict.fromkeys(("fixed", "increase_only", "decrease_only"), list),
    **dict.fromkeys(("bounds", "steps", "costs"), dict),
    "max_changes": int,
}
_TYPE_WORDS = {list: 'a list, like ["age"]', dict: "a table", int: "a whole number"}


class Description(NamedTuple):
    groups: Any = None
    wording: dict[str, Any] | None = None
    protected: list[str] | None = None
    constraints: Constraints | None = None
    target_label: str | None = None


def read_description(
    path: Path | None, names: Sequence[str], features: Sequence[str], target: str | None = None
) -> Description:
    """One file serves every command, so it may speak of columns that the model does not take.

    `names` are all the table's. Entries for unused ones are skipped, but those can be protected.
    """
    if path is None:
        return Description()
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; check the path given to --columns.")
    unused = [name for name in names if same_column(name, features) is None]
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return _described(_checked(document, _SECTIONS), features, unused, target)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path.name}: {error}") from None
    except RecursionError:
        raise ValueError(f"{path.name} is nested too deeply; no setting needs that.") from None


def _checked(table: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    entries = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key, value in entries.items():
        if key not in types:
            raise ValueError(f"{key!r} is not a setting. {suggestion(key, types)}")
        if not isinstance(value, types[key]):
            raise ValueError(f"{key} must be {_TYPE_WORDS[types[key]]}; got {value!r}.")
    return entries


def _described(
    document: dict[str, Any], features: Sequence[str], unused: Sequence[str], target: str | None
) -> Description:
    stated_groups = document.get("groups", {})

    def resolved(entries: Any, section: str, more: Sequence[str] = ()) -> Any:
        if section in stated_groups and not isinstance(entries, list):
            raise ValueError(f"the group {section!r} must be a list of columns; got {entries!r}.")
        if "protected" in entries and same_column("protected", features) is None:
            raise ValueError("protected = [...] must come before the first [section].")
        known = [*features, *more]
        names = {
            key: find_column(str(key), dict.fromkeys([*known, *unused]), section) for key in entries
        }
        kept = {key: name for key, name in names.items() if name in known}
        if isinstance(entries, dict):
            return {name: entries[key] for key, name in kept.items()}
        return list(kept.values())

    groups = {name: resolved(members, name) for name, members in stated_groups.items()}
    groups = {name: members for name, members in groups.items() if members}
    protected = resolved(document.get("protected", []), "protected", unused)
    unused = [*unused, *(name for name in stated_groups if name not in groups)]
    wording = {
        section: entries if section == "templates" else resolved(entries, section, list(groups))
        for section, entries in document.items()
        if section in WORDING
    }
    limits: dict[str, Any] = {
        name: entries if isinstance(entries, int) else resolved(entries, name)
        for name, entries in _checked(document.get("constraints", {}), _CONSTRAINTS).items()
    }
    labels = document.get("labels", {})
    return Description(
        groups or None,
        wording or None,
        protected or None,
        Constraints(**limits) if limits else None,
        labels.get(same_column(target, labels)) if target else None,
    )
