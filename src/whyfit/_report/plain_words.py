"""Messages without their advice on flags, keywords and calls, which a page's reader cannot follow.

So a message should state its finding first, and keep such advice for a sentence or clause at its
end. What is in quotes is the user's own text, and is never taken for advice.
"""

import re
from collections.abc import Iterable

from whyfit._report.rare_levels import RARE

QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""
_SENTENCE = re.compile(rf"(?:{QUOTED}|.)+?(?:\.(?: |$)|$)")
_FOR_THE_CALLER = re.compile(r"\w=|`| --[a-z]|^(Nothing to do|Pass |Give the predictor)")
_LAST_CLAUSE = re.compile(r"[;:] (?:pass |whyfit\.)[^.']*\.(?= |$)")
_REWORDED = {
    "X holds the predictor's own": "These rows are also the",
    f", because of cells such as {RARE}": "",
}


def plainly(message: str) -> str:
    sentences = _SENTENCE.findall(_LAST_CLAUSE.sub(".", message))
    kept = (one for one in sentences if not _FOR_THE_CALLER.search(re.sub(QUOTED, "", one)))
    return "".join(kept).strip()


def plain_notes(notes: Iterable[str]) -> list[str]:
    """A note's first sentence is its finding, and stays whatever it names."""
    found = []
    for note in notes:
        for old, new in _REWORDED.items():
            note = note.replace(old, new)
        first, *rest = _SENTENCE.findall(_LAST_CLAUSE.sub(".", note)) or [""]
        found.append((first + plainly("".join(rest))).strip())
    return list(dict.fromkeys(found))
