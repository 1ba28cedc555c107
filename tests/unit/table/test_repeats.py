"""Which rows belong to one customer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from whyfit._table import read_table
from whyfit._table.repeats import find_repeats, is_identifier_name

CUSTOMER = np.random.default_rng(1).permutation(np.repeat(np.arange(60), 5))
ROWS = len(CUSTOMER)


def noise(columns, rows=ROWS, seed=0, prefix="x"):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix(prefix)


def traits(columns):
    return noise(columns, 60, seed=2, prefix="t").iloc[CUSTOMER].reset_index(drop=True)


def found(X):
    return find_repeats(read_table(X))


def assert_customers(X, column):
    repeats = found(X)
    assert repeats.column == column
    assert_array_equal(repeats.groups, pd.factorize(CUSTOMER)[0])


@pytest.mark.parametrize(
    "name", ["customer_id", "CustomerID", "account", "policy_no", "Patient", "id", "SK_CUST_KEY"]
)
@pytest.mark.parametrize("spelling", [int, float, "C{}".format])
def test_an_identifier_is_known_by_its_name(name, spelling):
    assert_customers(noise(3).assign(**{name: list(map(spelling, CUSTOMER))}), name)


@pytest.mark.parametrize(
    "name",
    ["shop", "shop_id", "region", "customer_age", "account_type", "loan", "num_accounts", "k"],
)
def test_a_category_or_count_is_no_customer(name):
    assert found(noise(3).assign(**{name: CUSTOMER})) is None


@pytest.mark.parametrize("varying", [0, 1])
def test_a_product_is_no_customer_though_it_has_columns_of_its_own(varying):
    assert found(traits(3).join(noise(varying)).assign(product_code=CUSTOMER)) is None


def test_an_identifier_of_any_name_is_known_by_the_columns_that_stay_nearly_the_same():
    X = (traits(3) + 0.03 * noise(3, prefix="t")).join(noise(2, seed=3))
    assert_customers(X.assign(kunde=[f"K{at}" for at in CUSTOMER]), "kunde")


def test_customers_are_found_without_an_identifier_when_most_columns_repeat():
    assert_customers(traits(4).assign(month=np.arange(ROWS) % 12, spent=noise(1)), None)


def test_patients_are_found_by_a_fine_age_though_their_measurements_drift():
    X = (traits(5) + 0.5 * noise(5, prefix="t")).assign(age=traits(6)["t5"], male=CUSTOMER % 2)
    assert_customers(X, None)


def test_strangers_with_a_rounded_age_and_the_same_gaps_stand_alone():
    X = noise(6, 400).assign(age=50 + 10 * noise(1, 400, seed=1)["x0"])
    X.loc[300:, ["x0", "x1", "x2", "x3"]] = np.nan
    X.loc[300:, "age"] = X["age"].round()
    assert found(X) is None


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("X", [traits(2), traits(10), traits(30) > 0], ids=["2", "10", "flags"])
def test_copies_are_one_customer_even_if_each_has_a_row_id(X, numbered):
    assert_customers(X.assign(line=np.arange(ROWS)) if numbered else X, None)


def test_the_widest_of_two_identifiers_counts():
    X = noise(1).assign(policy_no=2 * CUSTOMER + np.arange(ROWS) % 2, client_id=CUSTOMER)
    assert_customers(X, "client_id")


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_rows_without_an_identifier_stand_alone(filler):
    X = noise(1, 600).assign(customer_id=np.r_[1 + np.arange(300) // 2, np.full(300, filler)])
    assert_array_equal(np.bincount(found(X).groups), [2] * 150 + [1] * 300)


@pytest.mark.parametrize("rows", [50, 900, 30_000])
@pytest.mark.parametrize("levels", [(3, 2, 4), (3,) * 6, (2,) * 14, (60, 40, 5), (500,)])
@pytest.mark.parametrize("dummies", [False, True])
def test_rows_that_coincide_by_chance_stand_alone(rows, levels, dummies):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(levels, size=(rows, len(levels)))).add_prefix("x")
    assert found(pd.get_dummies(X, columns=list(X)) if dummies and max(levels) < 9 else X) is None


@pytest.mark.parametrize("flag", [0, 1])
def test_columns_computed_from_one_coarse_column_make_no_customers(flag):
    x = CUSTOMER + 18
    X = pd.DataFrame({"x": x, "square": x**2, "log": np.log(x), "band": x // 10})
    assert found(X.assign(flag=flag * (np.arange(ROWS) % 2))) is None


def test_many_rows_of_zeros_are_not_one_customer():
    assert found(noise(5).mul(np.arange(ROWS) % 3 > 0, axis=0)) is None


def test_pairs_are_found_in_a_table_that_is_only_sampled():
    X = noise(3, 40_000)
    assert_array_equal(found(pd.concat([X, X])).groups, np.tile(np.arange(40_000), 2))


def test_identifier_names_include_those_of_rows_and_of_things():
    assert all(map(is_identifier_name, ["order_id", "RowID", "index", "policy_ref", "custno"]))
    assert not any(map(is_identifier_name, ["paid", "income", "no_claims", "account_type"]))


def test_a_key_that_has_each_period_once_names_the_subjects_of_a_panel():
    year = pd.Series(CUSTOMER).groupby(CUSTOMER).cumcount() + 2000
    assert_customers(noise(2).assign(firm=CUSTOMER, year=year), "firm")
    assert (
        found(noise(2).assign(firm=CUSTOMER, year=year.sample(frac=1, random_state=0).array))
        is None
    )
    assert found(noise(2).assign(dose=CUSTOMER * 50, year=year)) is None
