"""All that differs between the databases, and how names, text and numbers are written in each."""

import math
import string
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_LARGEST_EXACT = 2**53


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _postgresql_text(text: str) -> str:
    # An E string means the same whatever standard_conforming_strings is set to.
    return "E" + _quoted(text.replace("\\", "\\\\")) if "\\" in text else _quoted(text)


def _spark_text(text: str) -> str:
    # What an escape means depends on a setting, and ${name} is substituted even between quotes.
    if any(mark in text for mark in ("'", "\\", "${")):
        return f"CAST(X'{text.encode().hex()}' AS STRING)"
    return f"'{text}'"


def _sqlite_exact(number: float) -> str:
    """SQLite can read a decimal one bit off, whereas it divides whole numbers exactly."""
    if number.is_integer() and abs(number) <= _LARGEST_EXACT:
        return f"{number:.1f}"
    top, bottom = Fraction(repr(number)).as_integer_ratio()
    if max(abs(top), bottom) <= _LARGEST_EXACT:
        return f"({top} / {bottom}.0)"
    fraction, exponent = math.frexp(number)
    return f"({int(fraction * 2**53)} / {2**53}.0 * 2 * POW(2, {exponent - 1}))"


def _fold_ascii(name: str) -> str:
    return name.translate(_ASCII_LOWER)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The texts are templates. One that is None is beyond the database."""

    title: str
    quote: str = '"'
    fold: Callable[[str], object]  # names that it takes for the same are equal after this
    longest_name: float = math.inf  # in bytes
    most_columns: float = math.inf
    text: Callable[[str], str] = _quoted
    suffix: str  # which makes a literal a double, and no decimal
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    exact: Callable[[float], str] | None = None  # for a number that cells are compared with
    double: str = "CAST({} AS DOUBLE)"

    # A column as a double with NULL for NaN, as 0 or 1, as text that compares byte by byte, ...
    amount: str = "NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    boolean: str | None = None  # if `amount` will not do
    level: str
    duration: str | None  # ... in microseconds,
    iso: str  # ... and as ISO 8601 text.
    iso_with_offset: str | None = None  # if `iso` leaves out a timestamp's offset

    trim_left: str = "LTRIM({}, {})"
    day: str  # from YYYY-MM-DD to days since 1970
    month: str  # from those days to 1 to 12
    to_zone: str | None  # from seconds since 1970 in UTC to those on a named zone's clock
    from_zone: str | None

    element: str | None  # of an array, counting from 0
    bucket: str | None = None  # how many ascending numbers a value reaches; {2} is ..., 4, 2, 1
    greatest: str = "GREATEST"

    # The table's own columns pass through the stages as one value, or else are joined to them.
    whole_row: str | None = None
    joined: str | None = None
    fence: str = ""  # stops the planner from copying a stage's expressions into each of their uses
    packs: bool = False  # whether the join carries only one value, so that outputs go as JSON
    guards_names: bool = True

    def name(self, name: str) -> str:
        if not name or "\0" in name or (self.quote == "`" and "${" in name):
            raise ValueError(f"{self.title} cannot take the name {name!r} in a query; rename it.")
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def literal(self, value: str | int | float) -> str:
        if isinstance(value, str):
            if "\0" in value:
                raise ValueError(f"A query cannot hold the null character in {value!r}; remove it.")
            return self.text(value)
        if isinstance(value, int):
            return str(value)
        if math.isinf(value):
            return "-" * (value < 0) + self.infinity
        digits = repr(float(value) + 0.0)
        return digits if self.suffix == "e0" and "e" in digits else digits + self.suffix

    def compared(self, value: str | float) -> str:
        """A literal that must be right to the last bit."""
        if self.exact is None or isinstance(value, str) or math.isinf(value):
            return self.literal(value)
        return self.exact(float(value))


DIALECTS = {
    "postgresql": Dialect(
        title="PostgreSQL",
        fold=lambda name: name.encode()[:63],
        longest_name=63,
        most_columns=1664,
        text=_postgresql_text,
        suffix="::float8",
        infinity="'Infinity'::float8",
        double="CAST({} AS float8)",
        amount="NULLIF(CAST({0} AS float8), 'NaN')",
        boolean="CAST(CAST({0} AS integer) AS float8)",
        level='CAST({0} AS text) COLLATE "C"',
        duration="CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS float8)",
        iso="to_json({0}) #>> '{{}}'",  # unlike a cast, it ignores DateStyle
        day="CAST({0} AS date) - DATE '1970-01-01'",
        month="EXTRACT(MONTH FROM DATE '1970-01-01' + CAST({0} AS integer))",
        # The colon keeps CET from being read as an abbreviation, which has no summer time.
        to_zone="EXTRACT(EPOCH FROM to_timestamp({0}) AT TIME ZONE (':' || {1}))",
        from_zone="EXTRACT(EPOCH FROM timezone(':' || {1}, timezone('UTC', to_timestamp({0}))))",
        element="(ARRAY[{}])[{} + 1]",
        bucket="width_bucket({}, ARRAY[{}])",  # thousands of WHENs would keep its JIT busy
        joined="CROSS JOIN LATERAL ({})",
        fence=" OFFSET 0",
    ),
    "duckdb": Dialect(
        title="DuckDB",
        fold=_fold_ascii,
        suffix="e0",
        level='CAST({0} AS VARCHAR) COLLATE "binary"',
        duration="ROUND(epoch({0}) * 1e6)",
        iso="CAST({0} AS VARCHAR)",
        day="TRY_CAST({0} AS DATE) - DATE '1970-01-01'",
        month="month(DATE '1970-01-01' + CAST({0} AS INTEGER))",
        to_zone="epoch(timezone({1}, to_timestamp({0})))",
        from_zone="epoch(timezone({1}, timezone('UTC', to_timestamp({0}))))",
        element="[{}][{} + 1]",
        whole_row="{}",
    ),
    "sqlite": Dialect(
        title="SQLite",
        fold=_fold_ascii,
        most_columns=2000,
        suffix="",
        infinity="9e999",
        exact=_sqlite_exact,
        # A cast alone would read any text as 0. As infinity, it leaves the row without a score.
        amount="CASE WHEN {0} <> CAST({0} AS NUMERIC) THEN 9e999 ELSE CAST({0} AS REAL) END",
        level="CAST({0} AS TEXT) COLLATE BINARY",
        duration=None,
        iso="CAST({0} AS TEXT)",
        day="CASE WHEN date({0}, '+0 days') = {0} THEN julianday({0}) - 2440587.5 END",
        month="CAST(SUBSTR(date({0} + 2440587.5), 6, 2) AS INTEGER)",
        to_zone=None,
        from_zone=None,
        element=None,
        greatest="MAX",
        joined="CROSS JOIN json_each(({}))",
        fence=" LIMIT 1 OFFSET 0",
        packs=True,
    ),
    "spark": Dialect(
        title="Spark",
        quote="`",
        fold=str.lower,
        text=_spark_text,
        suffix="D",
        level="CAST({0} AS STRING)",
        duration="CAST(CAST(CAST({0} AS INTERVAL SECOND) AS DECIMAL(25, 6)) * 1000000 AS DOUBLE)",
        iso="CAST({0} AS STRING)",
        iso_with_offset=(
            "CASE WHEN typeof({0}) = 'timestamp' THEN date_format(CAST({0} AS TIMESTAMP), "
            "'yyyy-MM-dd HH:mm:ss.SSSSSSXXXXX') ELSE CAST({0} AS STRING) END"
        ),
        trim_left="TRIM(LEADING {1} FROM {0})",
        day="unix_date(TRY_CAST({0} AS DATE))",
        month="month(date_from_unix_date(CAST({0} AS INT)))",
        to_zone="unix_seconds(from_utc_timestamp(timestamp_seconds(CAST({0} AS BIGINT)), {1}))",
        from_zone="unix_seconds(to_utc_timestamp(timestamp_seconds(CAST({0} AS BIGINT)), {1}))",
        element="array({})[{}]",
        bucket=(  # a binary search, since thousands of WHENs are too much for its compiler
            "aggregate(array({2}), 0, (i, step) -> "
            "CASE WHEN try_element_at(array({1}), i + step) <= {0} THEN i + step ELSE i END)"
        ),
        whole_row="struct({}.*)",
        guards_names=False,  # it refuses any use of a repeated name, and streams allow no subquery
    ),
}
