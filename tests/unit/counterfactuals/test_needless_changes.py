from oracles import real_table

import whyfit as wf


def test_no_column_moves_by_a_hair_where_other_changes_reach_the_goal():
    people = real_table("Stat2Data/Titanic").sample(500, random_state=0)
    table = people[["PClass", "Age", "Sex"]]
    p = wf.Predictor(wf.fit_linear(table, people["Survived"]), table)
    rows = table[(table["Age"] > 30) & (table["PClass"] == "3rd") & (table["Sex"] == "male")]
    changes = [wf.counterfactuals(p, rows[at : at + 1], n=1).changes[0] for at in range(len(rows))]
    assert any({name for name, *_ in each} == {"PClass", "Sex"} for each in changes)
    ages = [(old, new) for each in changes for name, old, new in each if name == "Age"]
    assert all(abs(float(old) - float(new)) > 1e-3 for old, new in ages)
