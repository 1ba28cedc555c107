"""From gathered values to HTML."""

import re
from functools import cache

import jinja2
from markupsafe import Markup, escape

from whyfit._report.plain_words import plain_notes

_RTL = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # Hebrew, Arabic and their neighbours
_RTL_RUN = re.compile(rf"[{_RTL}](?:[{_RTL}\u200c\d _/-]*[{_RTL}])?(?:_\d+)?(?: ?\([{_RTL} ]+\))?")
_LONG_NAME = re.compile(r"[A-Za-z0-9_.]{16,}")
_JOINT = re.compile(r"_|\.(?=[A-Za-z]{5})")  # where such a name may break
_LONG_WORD = re.compile(r"\S{16}")


def isolated(text: object) -> Markup:
    """Escaped, with right-to-left names set apart, or they would reorder what stands near them."""
    safe = _LONG_NAME.sub(lambda name: _JOINT.sub(r"\g<0><wbr>", name[0]), str(escape(text)))
    if _RTL_RUN.search(safe) and not re.search("[A-Za-z=×]", str(text)):
        return Markup(f"<bdi>{safe}</bdi>")
    return Markup(_RTL_RUN.sub(r"<bdi>\g<0></bdi>", safe))


@cache
def environment(*packages: str) -> jinja2.Environment:
    """The report's templates, after those of any other `packages`. Every value is escaped."""
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (*packages, "whyfit._report"))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters["text"] = isolated
    made.filters["plain"] = plain_notes
    made.tests["unbroken"] = lambda text: bool(_LONG_WORD.search(str(text)))
    return made


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(**values)
