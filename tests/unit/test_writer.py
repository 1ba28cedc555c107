import io

import numpy as np
import pandas as pd
import pytest

from whyfit._table.files import writer


@pytest.mark.parametrize("sep", [",", "\t"])
def test_delimited_text_is_what_pandas_writes(sep, monkeypatch):
    monkeypatch.setattr(writer, "_ROWS_AT_ONCE", 3)
    frame = pd.DataFrame(
        {
            'a, "b"': ['say "no", twice', "two\nlines", None, "a\ttab"],
            "number": [0.1 + 0.2, -1e-300, np.inf, np.nan],
            "narrow": np.float32([0.1, 2, 3, -4]),
            "count": [1, -2, 3, 2**62],
            "gappy": pd.array([1, None, 3, 4], "Int64"),
            "mixed": [True, 1, 1.0, "one"],
            "level": pd.Categorical(["x", None, "x", "আয়"]),
            "time": pd.to_datetime(["2020-01-02 03:04:05", None] * 2),
        }
    )
    written = io.StringIO()
    writer.write_delimited([frame, frame], written, sep)
    twice = pd.concat([frame, frame])
    assert written.getvalue() == twice.to_csv(sep=sep, index=False, lineterminator="\n")
