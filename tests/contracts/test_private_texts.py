"""No result gives away a customer's text: saved, pickled, printed, as a frame or in a plot."""

import functools
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from public_calls import CALLS, ON_NUMBERS
from saved_files import answers_of, draw
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore")

COUNT, OWN = 120, 7
SECRET = re.compile(r"secret[a-z]+")


def secret(kind, number):
    """Letters alone, so that nothing but its rarity marks the text as personal."""
    return f"secret{kind}" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:03}")


def customers(start=0):
    """A text for each row, one for each customer of 12 rows, and rare ones among common ones."""
    rng, at = np.random.default_rng(start), np.arange(start, start + COUNT)
    return pd.DataFrame(
        {
            "amount": rng.normal(size=COUNT),
            "age": rng.integers(20, 70, COUNT),
            "town": rng.choice(["Leeds", "York", "Hull"], COUNT),
            "sign": [secret("sign", number) for number in at],
            "login": [secret("login", number // 12) + "@example.com" for number in at],
            "job": [secret("job", n // 2) if n % 40 < 2 else ("clerk", "nurse")[n % 2] for n in at],
        }
    )


TEXTS = ["town", "sign", "login", "job"]
CONTAINERS = {
    "text": lambda frame: frame,
    "categories": lambda frame: frame.astype(dict.fromkeys(TEXTS, "category")),
    "enums": lambda frame: pl.from_pandas(frame).with_columns(
        pl.col(name).cast(pl.Enum(frame[name].unique().tolist())) for name in TEXTS
    ),
    "dictionaries": lambda frame: pa.Table.from_pandas(CONTAINERS["categories"](frame)),
}


def as_pandas(table):
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def score(table):
    """The rare texts matter most, so that every method is drawn to name them."""
    frame = as_pandas(table)
    job, login, sign = (frame[name].astype(str) for name in ("job", "login", "sign"))
    rare = (
        9 * job.str.startswith("secret") + 6 * login.str.contains("[cd]@") + sign.str.endswith("c")
    )
    return (frame["amount"] + (frame["town"] == "York") + rare).to_numpy(float)


class Given:
    def __init__(self, container):
        self.frame, self.later = customers(), CONTAINERS[container](customers(COUNT))
        self.X, self.y = CONTAINERS[container](self.frame), score(self.frame)
        self.row, self.p = self.X[OWN : OWN + 1], wf.Predictor(score, self.X)
        self.goal = (self.y[OWN] + 4, None)

    def fitted(self, estimator):
        coded = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), TEXTS),
            remainder="passthrough",
        )
        steps = make_pipeline(FunctionTransformer(as_pandas), coded, estimator)
        return wf.Predictor(steps.fit(self.X, self.y), self.X)

    @functools.cached_property
    def linear(self):
        return wf.Predictor(wf.fit_linear(self.X, self.y, cv=2), self.X)


USES = {
    "shapley": lambda g: wf.shapley(g.p, g.row),
    "shapley, one row of several": lambda g: wf.shapley(g.p, g.X[:9], background=10)[OWN],
    "shapley, another background": lambda g: wf.shapley(g.p, g.row, background=g.later),
    "interactions": lambda g: wf.interactions(g.p, g.row, background=10),
    "integrated_gradients": lambda g: wf.integrated_gradients(
        g.fitted(MLPRegressor(hidden_layer_sizes=(3,), max_iter=2, random_state=0)), g.row
    ),
    "lime": lambda g: wf.lime(g.p, g.row, n_samples=200),
    "permutation_importance": lambda g: wf.permutation_importance(g.p, g.later, g.y, n_repeats=2),
    "sage": lambda g: wf.sage(g.p, g.later, g.y, budget=100),
    "weak_spots": lambda g: wf.weak_spots(g.p, g.X, g.frame["amount"], cv_groups=np.arange(COUNT)),
    "pimp": lambda g: wf.pimp(g.fitted(Ridge()), g.X, g.y, n_refits=2),
    "loco": lambda g: wf.loco(g.fitted(Ridge()), g.X, g.y, cv=2),
    "drift": lambda g: wf.drift(g.p, g.X, g.later, budget=2_000),
    "sobol": lambda g: wf.sobol(g.p, n_samples=64),
    "model_importance": lambda g: wf.model_importance(g.linear),
    "h_statistic": lambda g: wf.h_statistic(g.p, background=10),
    "partial_dependence": lambda g: wf.partial_dependence(g.p, ("amount", "town"), grid=3),
    "ale": lambda g: wf.ale(g.p, "town"),
    "decompose": lambda g: wf.decompose(g.p, g.row, background=10),
    "surrogate": lambda g: wf.surrogate(g.p),
    "surrogate_of_terms": lambda g: wf.surrogate(g.p, kind="linear"),
    "surrogate, rules": lambda g: wf.surrogate(g.X, y=g.y, kind="rules", max_terms=4),
    "anchor": lambda g: wf.anchor(g.p, g.row, goal=(None, g.y[OWN] + 4), budget=2_000),
    "counterfactuals": lambda g: wf.counterfactuals(g.p, g.row, goal=g.goal, budget=500),
    "recourse": lambda g: wf.recourse(g.p, g.row, goal=g.goal, budget=500)[0],
    "adversarial_examples": lambda g: wf.adversarial_examples(g.p, g.row, goal=g.goal, budget=500),
    "similar": lambda g: wf.similar(g.p, g.row, n=2),
    "prototypes": lambda g: wf.prototypes(g.X, n=1, criticisms=1),
    "influence": lambda g: wf.influence(g.linear, g.X, g.y, n=2),
    "reasons": lambda g: wf.reasons(wf.shapley(g.p, g.row), top=6),
    "performance": lambda g: wf.performance(g.p, g.X, g.y, by="job"),
    "performance, by customer": lambda g: wf.performance(g.p, g.X, g.y, by="login"),
    "audit": lambda g: wf.audit(g.p, g.X, g.y, protected=["job"]),
    "report": lambda g: wf.report(g.p, g.X, g.y, n_rows=1),
    "fit_linear": lambda g: g.linear.model,
    "fit_additive": lambda g: wf.fit_additive(g.X, g.y),
    "fit_scorecard": lambda g: wf.fit_scorecard(g.X, g.y > 1, good=False),
}
OF_REAL_ROWS = ("similar", "prototypes", "influence")
# The schema differs by container, and the words do not.
IN_EVERY_CONTAINER = ("shapley", "ale", "surrogate", "anchor", "similar", "fit_linear")
given = functools.cache(Given)


def texts_of(result, path):
    result.save(path)
    is_model = hasattr(result, "summary") and callable(result.summary)
    frame, ax = result.summary() if is_model else result.to_frame(), Figure().subplots()
    draw(result, ax)
    return {
        "saved": path.read_text("ascii"),
        "pickled": pickle.dumps(result).decode("latin-1"),
        "printed": repr(result) + getattr(result, "_repr_html_", str)(),
        "frame": pickle.dumps(frame).decode("latin-1"),
        "plot": " ".join(text.get_text() for text in ax.figure.findobj(Text)),
    }


def secrets_in(text, frame):
    """By search, since Arrow's buffers run one text into the next."""
    every = set(SECRET.findall(frame.to_csv()))
    return {secret for secret in every if secret in text}


def test_every_function_that_gives_a_result_is_tried():
    assert set(CALLS) - set(USES) == {"Predictor", "shapley_of_a_tree", *ON_NUMBERS}


@pytest.mark.parametrize(
    ("name", "container"),
    [(name, "categories") for name in USES]
    + [(name, c) for name in IN_EVERY_CONTAINER for c in CONTAINERS if c != "categories"],
)
def test_a_result_holds_only_the_texts_of_the_rows_that_it_shows(name, container, tmp_path):
    g, path = given(container), tmp_path / "result.json"
    result, rows = USES[name](g), [OWN]
    if name in OF_REAL_ROWS:
        rows = list(result.details["position"])
    if name == "report":
        rows = [int(number) for number in re.findall(r"\bRow (\d+)", result.html)]
        assert len(set(rows)) == 1
    allowed = set(SECRET.findall(g.frame.iloc[rows].to_csv()))
    everyone = pd.concat([g.frame, customers(COUNT)])
    for form, text in texts_of(result, path).items():
        assert secrets_in(text, everyone) <= allowed, form
    for copy in (wf.load(path), pickle.loads(pickle.dumps(result))):
        assert repr(copy) == repr(result)
        for table in (g.X, g.later):
            assert answers_of(copy, table) == answers_of(result, table)


def test_the_axis_that_was_asked_for_is_named_and_no_more(tmp_path):
    g = given("categories")
    effect = wf.partial_dependence(g.p, "sign", grid=3, background=g.X[:20])
    for form, text in texts_of(effect, tmp_path / "effect.json").items():
        assert secrets_in(text, g.frame) == set(effect.grid), form
    assert list(wf.load(tmp_path / "effect.json").grid) == list(effect.grid)


@pytest.mark.parametrize("labels", ["categories", "pairs", "text"])
def test_the_index_keeps_no_label_of_another_row(labels, tmp_path):
    frame = customers()
    signs = frame.pop("sign")
    index = {"categories": signs.astype("category"), "pairs": [signs, frame["age"]], "text": signs}
    X = frame[["amount"]].set_index(index[labels])
    why = wf.shapley(wf.Predictor(lambda rows: rows["amount"], X), X.iloc[OWN : OWN + 1])
    for form, text in texts_of(why, tmp_path / "why.json").items():
        assert secrets_in(text, signs) <= {signs[OWN]}, form
    assert why.to_frame().index.tolist() == [X.index[OWN]]


def test_exact_times_of_other_rows_are_not_kept(tmp_path):
    ticks = 1_700_000_000 * 10**9 + np.random.default_rng(0).integers(10**15, size=40)
    X = pd.DataFrame({"account": ticks})
    why = wf.shapley(wf.Predictor(lambda rows: rows["account"] % 7, X), X[:1])
    why.save(tmp_path / "why.json")
    saved, pickled = (tmp_path / "why.json").read_text(), pickle.dumps(why)
    assert [tick for tick in ticks if str(tick) in saved] == [ticks[0]]
    assert [tick for tick in ticks if tick.tobytes() in pickled] == [ticks[0]]


def test_rows_in_memory_keep_the_categories_that_the_model_needs():
    g = given("categories")
    assert wf.similar(g.p, g.row).rows.dtypes.equals(g.X.dtypes)
