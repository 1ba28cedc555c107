"""Messages without their advice on flags, keywords and calls, which a page's reader cannot follow.

So a message should state its finding first, and keep such advice for a sentence or clause at its
end. What is in quotes is the user's own text, and is never taken for advice.
"""

import re
from collections.abc import Iterable

from whyfit._report.rare_levels import RARE

QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""
_SENTENCE = re.compile(rf"(?:{QUOTED}|.)+?(?:\.(?: |$)|$)")
_CODE = re.compile(
    r"\w=(?!\S*\.[a-z]{3})"  # but for a file's name
    r"|`|(?<![\w-])--[a-z]|\bwhyfit\.\w"
    r"|\b(sample_weight|cv_groups|penalty_factor|max_iter|permutation_importance)\b"
)
_ADVICE = ("Nothing to do", "Pass ", "Give the predictor", "Raise ", "Loosen ", "To allow one")
_LAST_CLAUSE = re.compile(r"[;:] (?:pass |whyfit\.)[^.']*\.(?= |$)")
_REWORDED = {  # the findings that cannot be stated to the caller without a name from the code
    "X holds the predictor's own": "These rows are also the",
    re.escape(f", because of cells such as {RARE}"): "",
    "with the same cv_groups label": "that belong together",
    "^groups='auto' joined": "whyfit joined",
    r"^units='\w+' says": "It was stated",
    r"^\w+ has the table's row labels": "A column that was given apart has the table's row labels",
    r"(?<!')\b(an? )?(base_margin|init_score)\b": "an offset",
    "which the Predictor was not given": "which is not given here",
    r"(?<=did not converge) at alpha=[^:]*": "",
    "^The best alpha": "The best penalty",
    "cannot choose alpha": "cannot choose the penalty",
    "rows whose y is": "rows whose outcome is",
    "; the column no_next_step says why": "",
}
_LEFT_OUT = "A technical note is left out here. Whoever runs whyfit can read it."


def _names_code(sentence: str) -> bool:
    return bool(_CODE.search(re.sub(QUOTED, "", sentence)))


def plainly(message: str) -> str:
    sentences = _SENTENCE.findall(_LAST_CLAUSE.sub(".", message))
    kept = (one for one in sentences if not (_names_code(one) or one.startswith(_ADVICE)))
    return "".join(kept).strip()


def plain_notes(notes: Iterable[str]) -> list[str]:
    """A note's first sentence is its finding, so it never goes without a word."""
    found = []
    for note in notes:
        for old, new in _REWORDED.items():
            note = re.sub(old, new, note)
        first, *rest = _SENTENCE.findall(_LAST_CLAUSE.sub(".", note)) or [""]
        found.append(_LEFT_OUT if _names_code(first) else (first + plainly("".join(rest))).strip())
    return list(dict.fromkeys(found))
