"""Named values, laid out in stages so that each is computed once and none shows in the result."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from whyfit._arrays import Array
from whyfit._parallel import spans
from whyfit._sql.dialects import Dialect

ROW = "whyfit_row"
_NAME = re.compile(r"\b[a-z]+_\d+\b")
FAN = 16  # branches of one CASE
_MOST_OPERANDS = 50  # SQLite allows 127 arguments, and like DuckDB a depth of 1,000


def case(branches: Iterable[tuple[str, object]], otherwise: object = "NULL") -> str:
    whens = " ".join(f"WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE {whens} ELSE {otherwise} END" if whens else str(otherwise)


def joined(separator: str, operands: Sequence[str], function: str = "") -> str:
    """In brackets, which nest so that the depth grows with the logarithm of the count."""
    if len(operands) > _MOST_OPERANDS:
        groups = [operands[span] for span in spans(len(operands), _MOST_OPERANDS)]
        return joined(separator, [joined(separator, own, function) for own in groups], function)
    return operands[0] if len(operands) == 1 else f"{function}({separator.join(operands)})"


def search(value: str, bounds: Sequence[str], results: Sequence[str]) -> str:
    """The result of the first of the ascending bounds that `value` does not pass, else the last."""
    if len(results) > FAN:
        groups = list(spans(len(results), FAN))
        inner = [
            search(value, bounds[own][: len(results[own]) - 1], results[own]) for own in groups
        ]
        return search(value, bounds[FAN - 1 :: FAN], inner)
    return case(
        zip((f"{value} <= {bound}" for bound in bounds), results, strict=False), results[-1]
    )


class Query:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._names: dict[str, str] = {}  # by expression
        self._stage: dict[str, int] = {}  # the one that computes each name
        self._last: dict[str, int] = {}  # the last that uses it

    def read(self, expression: str) -> str:
        """Name an expression of the table's own columns."""
        return self._named("column", expression, 0)

    def let(self, kind: str, expression: str) -> str:
        """Name an expression of earlier names. `kind` is one word, for whoever reads the query."""
        if expression in self._stage:
            return expression
        stage = self.stage_of(expression) + 1
        self._use(expression, stage)
        return self._named(kind, expression, stage)

    def stage_of(self, expression: str) -> int:
        # A user's text that looks like a name can only put a value off, or keep one, needlessly.
        return max((self._stage.get(name, 0) for name in _NAME.findall(expression)), default=0)

    def _named(self, kind: str, expression: str, stage: int) -> str:
        name = self._names.setdefault(expression, f"{kind}_{len(self._names) + 1}")
        self._stage.setdefault(name, stage)
        return name

    def _use(self, expression: str, stage: int) -> None:
        for name in self._stage.keys() & _NAME.findall(expression):
            self._last[name] = max(stage, self._last.get(name, 0))

    def lookup(self, table: Array, index: str) -> str:
        """``table[index]``."""
        items = [self.dialect.literal(item) for item in table.tolist()]
        if self.dialect.element is not None:
            return self.dialect.element.format(", ".join(items), index)
        ends = [at for at in range(len(items) - 1) if items[at] != items[at + 1]]
        return search(index, list(map(str, ends)), [items[at] for at in (*ends, -1)])

    def select(self, table: str, outputs: Mapping[str, str], texts: Iterable[str]) -> str:
        """The table's columns, then `outputs` by quoted name. `texts` are those that hold text."""
        dialect, last = self.dialect, max(map(self.stage_of, outputs.values())) + 1
        for expression in outputs.values():
            self._use(expression, last)
        stages = f"WITH {self._stages(table, list(outputs), last)}\nSELECT"
        source = f"FROM whyfit_{last - 1}{dialect.fence}"
        named = [f"{expression} AS {name}" for name, expression in outputs.items()]
        if dialect.joined is None:
            added = _listed([f"{ROW}.*", *named])
            return f"SELECT * FROM (\n{stages}{added}{source}\n) AS whyfit"
        if dialect.packs:
            pack: dict[bool, Callable[[str], str]] = {
                True: "json_quote({})".format,
                False: _as_json,
            }
            packed = [f"{pack[name in texts](own)} || ','" for name, own in outputs.items()]
            named = [f"'[[' || {joined(' || ', packed)} || '0]]'"]
            kept = [f"json_extract(whyfit.value, '$[{at}]') AS {n}" for at, n in enumerate(outputs)]
        else:
            kept = ["whyfit.*"]
        join = dialect.joined.format(f"\n{stages}{_listed(named)}{source}\n")
        return f"SELECT{_listed([f'{ROW}.*', *kept])}FROM {table} AS {ROW} {join} AS whyfit"

    def _stages(self, table: str, outputs: Sequence[str], count: int) -> str:
        dialect = self.dialect
        columns: list[list[str]] = [[ROW] if dialect.whole_row else [] for _ in range(count)]
        if dialect.whole_row:
            columns[0] = [f"{dialect.whole_row.format(ROW)} AS {ROW}"]
        for expression, name in self._names.items():
            if name in self._last:
                columns[self._stage[name]].append(f"{expression} AS {name}")
                for stage in range(self._stage[name] + 1, self._last[name]):
                    columns[stage].append(name)
        if (width := max(map(len, columns))) > dialect.most_columns:
            raise ValueError(
                f"The query needs {width:,} values at once, and {dialect.title} allows "
                f"{dialect.most_columns:,}. Fit fewer columns, or use DuckDB or Spark."
            )
        first = f"FROM {table} AS {ROW} " * bool(dialect.whole_row)
        if dialect.guards_names:
            # It is never run, but is ambiguous if the table has one of the names. Otherwise the
            # result would have two such columns, and a reader would get the table's stale one.
            ours = ", ".join(f"0 AS {name}" for name in outputs)
            first += (
                f"WHERE NOT EXISTS (SELECT {', '.join(outputs)} FROM {table} AS {ROW}, "
                f"(SELECT {ours}) AS whyfit_needs_a_prefix WHERE 1 = 0)"
            )
        sources = [first.rstrip(), *(f"FROM whyfit_{stage}" for stage in range(count - 1))]
        return ", ".join(
            f"whyfit_{stage} AS (\nSELECT{_listed(own or ['0'])}{source}{dialect.fence}\n)"
            for stage, (own, source) in enumerate(zip(columns, sources, strict=True))
        )


def _listed(columns: Sequence[str]) -> str:
    return "\n  " + ",\n  ".join(columns) + "\n"


def _as_json(number: str) -> str:
    """SQLite's JSON functions keep 15 digits, whereas `quote` keeps them all."""
    return f"LOWER(REPLACE(quote({number}), 'Inf', '9e999'))"
