"""The optional TOML file that describes the columns."""

import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from whyfit._checks import suggestion
from whyfit._cli.flags import Flags
from whyfit._cli.roles import ROLES
from whyfit._counterfactuals.constraints import Constraints
from whyfit._results.wording import SECTIONS as WORDING
from whyfit._table.files.reader import find_column, same_column

_NUMBER = (int, float)
_CELL = (str, *_NUMBER)
_FLAGS = dict.fromkeys((*ROLES, "family"), str) | {"power": _NUMBER}
_CELLS = ("label", "threshold", "good")
_BY_COLUMN = ("monotone", "penalty_factor", "special")
_SECTIONS = {
    **_FLAGS,
    **dict.fromkeys(_CELLS, _CELL),
    **dict.fromkeys(("groups", "constraints", *_BY_COLUMN, *WORDING), dict),
    "protected": list,
}
_CONSTRAINTS = {
    **dict.fromkeys(("fixed", "increase_only", "decrease_only"), list),
    **dict.fromkeys(("bounds", "relative", "steps", "costs"), dict),
    "fee": _NUMBER,
    "max_changes": int,
    "keep_missing": bool,
}
_TYPE_WORDS = {
    list: 'a list, like ["age"]',
    dict: "a table",
    int: "a whole number",
    bool: "true or false",
    str: "text in quotes",
    _NUMBER: "a number",
    _CELL: "text or a number",
}


class Description(NamedTuple):
    groups: Any = None
    wording: dict[str, Any] | None = None
    protected: list[str] | None = None
    constraints: Constraints | None = None
    target_label: str | None = None
    monotone: dict[str, Any] | None = None
    penalty_factor: dict[str, Any] | None = None
    special: dict[str, Any] | None = None
    label: str | None = None  # the file's own, which its `monotone` is about


@contextmanager
def _document(flags: Flags) -> Iterator[dict[str, Any]]:
    if (path := flags.columns) is None:
        yield {}
        return
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; check the path given to --columns.")
    try:
        yield _checked(tomllib.loads(path.read_text(encoding="utf-8-sig")), _SECTIONS)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path.name}: {error}") from None
    except RecursionError:
        raise ValueError(f"{path.name} is nested too deeply; no setting needs that.") from None


def with_settings(flags: Flags, *but: str) -> Flags:
    """The file's settings, `but` those that this command has no use for. A flag comes first."""
    with _document(flags) as document:
        stated = {key: document[key] for key in _FLAGS if key in document}
        stated |= {key: str(document[key]) for key in _CELLS if key in document}
        label = stated.get("label", flags.label)
        if flags.label and "threshold" in stated and not flags.threshold and label != flags.label:
            raise ValueError(f"its threshold is for {label!r}; give --threshold with this --label.")
    but += ("power",) * bool(flags.family and flags.family != stated.get("family"))
    unset = [key for key in stated if key not in but and getattr(flags, key) is None]
    return replace(flags, **{key: stated[key] for key in unset})


def read_description(
    flags: Flags, names: Sequence[str], features: Sequence[str], target: str | None = None
) -> Description:
    """One file serves every command, so it may speak of columns that the model does not take.

    `names` are all the table's. Entries for unused ones are skipped, but those can be protected.
    """
    unused = [name for name in names if same_column(name, features) is None]
    with _document(flags) as document:
        return _described(document, features, unused, target)


def read_codes(flags: Flags, features: Sequence[str]) -> tuple[Description, list[str]]:
    """The codes and groups, where no table says which columns exist; and the names skipped."""
    with _document(flags) as document:
        codes, groups = document.get("codes", {}), document.get("groups", {})
        members = (str(name) for own in groups.values() if isinstance(own, list) for name in own)
        named = dict.fromkeys([*(name for name in codes if name not in groups), *members])
        unused = [name for name in named if same_column(name, features) is None]
        return _described({"codes": codes, "groups": groups}, features, unused, None), unused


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
        known = [*features, *more]
        for key in {"protected", *_CELLS, *_FLAGS}.intersection(map(str, entries)):
            if isinstance(entries, dict) and same_column(key, [*known, *unused]) is None:
                raise ValueError(f"{key} = ... must come before the first [section].")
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
    wording = {section: document[section] for section in WORDING if section in document}
    for section in wording.keys() - {"templates", "texts"}:  # the others go by column
        wording[section] = resolved(wording[section], section, list(groups))
    # A text is skipped with its code, where only skipped columns have that.
    skipped = _codes(document.get("codes", {})) | set(unused)
    skipped -= _codes(wording.get("codes", {}))
    if "texts" in wording:
        wording["texts"] = {k: text for k, text in wording["texts"].items() if k not in skipped}
    limits: dict[str, Any] = {
        name: entries if isinstance(entries, _NUMBER) else resolved(entries, name)
        for name, entries in _checked(document.get("constraints", {}), _CONSTRAINTS).items()
    }
    labels = document.get("labels", {})
    return Description(
        groups or None,
        wording or None,
        protected or None,
        Constraints(**limits) if limits else None,
        labels.get(same_column(target, labels)) if target else None,
        **{key: resolved(document.get(key, {}), key) for key in _BY_COLUMN},
        label=str(document["label"]) if "label" in document else None,
    )


def _codes(by_column: dict[str, Any]) -> set[str]:
    each = (own.values() if isinstance(own, dict) else [own] for own in by_column.values())
    return {str(code) for codes in each for code in codes}
