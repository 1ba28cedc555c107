"""Dates as microseconds since 1970, and their hour, weekday and month.

A column may be a date, a timestamp with or without a zone, or text. All of those are read by way
of their ISO 8601 text, so the query need not know which.
"""

from typing import NamedTuple

from whyfit._sql.query import Query, case
from whyfit._table import Column
from whyfit._table.storing import zone_to_json


class Moment(NamedTuple):
    """Expressions. The times are NULL for a gap, and for a cell that Python would refuse."""

    microseconds: str
    seconds: str  # whole ones
    refused: str


def read_moment(query: Query, column: Column, cell: str) -> Moment:
    sql, let = query.dialect, query.let
    iso = sql.iso if column.zone is None else sql.iso_with_offset or sql.iso
    given = query.read(f"NULLIF(TRIM({iso.format(cell)}), '')")
    text = let("text", case([(f"LENGTH({given}) = 7", f"{given} || '-01'")], given))
    offset = let("offset", sql.trim_left.format(f"SUBSTR({text}, 11)", "'T 0123456789:.'"))
    clock = f"SUBSTR(SUBSTR({text}, 1, LENGTH({text}) - LENGTH({offset})), 12)"
    clock = let("clock", f"REPLACE(TRIM({clock}), ':', '')")

    def number(digits: str, start: int, length: int = 2) -> str:
        return sql.double.format(f"'0' || SUBSTR({digits}, {start}, {length})")

    def seconds_in(digits: str) -> str:
        return f"({number(digits, 1)} * 3600 + {number(digits, 3)} * 60 + {number(digits, 5)})"

    sound = (
        f"SUBSTR({text}, 5, 1) = '-' AND SUBSTR({text}, 8, 1) = '-' "
        f"AND LENGTH({clock}) NOT IN (1, 3, 5) AND {number(clock, 1)} < 24 "
        f"AND {number(clock, 3)} < 60 AND {number(clock, 5)} < 60"
    )
    day = sql.double.format(sql.day.format(f"SUBSTR({text}, 1, 10)"))
    local = let("local", case([(sound, f"{day} * 86400 + {seconds_in(clock)}")]))
    branches = [(f"{offset} = ''", _shifted(query, column, local, -1) or "NULL")]
    if column.zone is not None:
        size = seconds_in(f"REPLACE(SUBSTR({offset}, 2), ':', '')")
        branches.append((f"{offset} = 'Z'", local))
        branches.append((f"SUBSTR({offset}, 1, 1) = '+'", f"{local} - {size}"))
        branches.append((f"SUBSTR({offset}, 1, 1) = '-'", f"{local} + {size}"))
    seconds = let("seconds", case(branches))
    microseconds = let("time", f"{seconds} * 1000000 + ROUND({number(clock, 7, 7)} * 1000000)")
    return Moment(microseconds, seconds, f"({given} IS NOT NULL AND {seconds} IS NULL)")


def cycle(query: Query, column: Column, seconds: str, part: str) -> str:
    """The hour, the weekday or the month on the column's own clock. Monday and January are 0."""
    if (local := _shifted(query, column, seconds, 1)) is None:
        raise ValueError(
            f"The model uses the {part} of {column.name!r} in the time zone {column.zone}, and "
            f"{query.dialect.title} knows no time zones. Fit it on local times without a zone, or "
            "on UTC."
        )
    local = query.let("local", local)
    day = query.let("day", f"FLOOR({local} / 86400)")
    if part == "hour":
        return query.let(part, f"FLOOR({local} / 3600) - 24 * {day}")
    if part == "weekday":  # 1970 began on a Thursday
        return query.let(part, f"{day} + 3 - 7 * FLOOR(({day} + 3) / 7.0)")
    return query.let(part, f"{query.dialect.month.format(day)} - 1")


def _shifted(query: Query, column: Column, seconds: str, way: int) -> str | None:
    """From UTC to the column's clock, or with a `way` of -1 back. None if the dialect cannot."""
    sql, zone = query.dialect, column.value(0.0).tzinfo
    if zone is None:
        return seconds
    if (fixed := zone.utcoffset(None)) is not None:
        return f"{seconds} + {way * int(fixed.total_seconds())}"
    name = zone_to_json(zone).removeprefix("dateutil/")
    if "tzlocal" in name:
        raise ValueError(
            f"Column {column.name!r} is in the local time zone, which a database does not share. "
            "Name the zone before fitting, as in .dt.tz_convert('Europe/Paris')."
        )
    template = sql.to_zone if way > 0 else sql.from_zone
    return template and sql.double.format(template.format(seconds, sql.literal(name)))
