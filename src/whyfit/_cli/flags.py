"""The flags that the commands share, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from whyfit._checks import seed
from whyfit._table.files.options import FileOptions


@dataclass(frozen=True)
class Flags:
    data: Path
    file: FileOptions = FileOptions()  # noqa: RUF009  (it is frozen)
    target: str | None = None
    model: Path | None = None
    trust_pickle: bool = False
    label: str | None = None
    units: str | None = None
    columns: Path | None = None
    background: Path | None = None
    special: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    seed: int = 0

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Flags":
        def picked(kind: Any) -> dict[str, Any]:
            names = {field.name for field in fields(kind)}
            values = {k: v for k, v in given.items() if k in names and v is not None}
            return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}

        own = picked(cls)
        seed(own["seed"])
        paths = ("data", "model", "columns", "background")
        own |= {name: Path(own[name]) for name in paths if name in own}
        return cls(**own, file=FileOptions(**picked(FileOptions)))

    def refuse_overwriting(self, output: Path) -> None:
        for source in (self.data, self.model, self.columns, self.background):
            if source and source.exists() and output.exists() and output.samefile(source):
                raise ValueError(f"{output} is also an input; give another name with -o.")
