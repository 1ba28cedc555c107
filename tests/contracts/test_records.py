"""The names and keys of the records are the file format. Changing one breaks saved files."""

import dataclasses

import pytest

import whyfit as wf
from whyfit._records.record import BY_NAME

KEYS = {
    "AdditiveAxis": "position factor cuts points shares counts coarse",
    "AdditiveFit": (
        "schema encoding intercept classes axes parts target options text_dates reference power "
        "offset exposure rows"
    ),
    "AdditiveTerm": "axes values std_error shares counts freedom",
    "Anchor": (
        "conditions outcome precision lower_bound certified real_precision real_lower_bound "
        "real_rows coverage provenance _rule _schema _steps"
    ),
    "Attribution": (
        "features values std_error baseline prediction provenance _rows _columns _typical "
        "_average _special"
    ),
    "Audit": ("checks provenance"),
    "Check": ("status message figures"),
    "ColumnSummary": ("labels label_shares amounts amount_shares median step"),
    "Condition": ("column position low high codes negated missing"),
    "Decomposition": (
        "features values std_error intercept prediction provenance _main_count _share_errors _rows"
    ),
    "DummyColumns": ("columns full"),
    "Effect": (
        "values std_error counts individual measure provenance _columns _points _rugs _shares "
        "_exposure _rates _drawn _drawn_exposures _cuts _codes"
    ),
    "Examples": (
        "_table prediction scores optimal provenance measure changes details _title _score_name "
        "_shown reason"
    ),
    "Importance": (
        "features values std_error provenance measure details _neutral _printed figures summary "
        "_title _signed"
    ),
    "Interactions": ("features values std_error baseline prediction provenance _rows"),
    "LinearEncoding": (
        "numbers means spreads present gaps gap_shares gap_counts factors gap_codes special"
    ),
    "LinearFactor": ("position part codes counts shares gaps_pooled"),
    "LinearFit": (
        "schema encoding weights intercept classes alpha l1_ratio dual_gap alphas cv_losses path "
        "selected target options text_dates reference power offset exposure rows"
    ),
    "LinearReference": ("rows columns correlated correlation dummies"),
    "LocalFit": (
        "features values std_error conditions intercept fidelity prediction local_prediction "
        "effective_samples kernel_width provenance _rows _widths _by_width"
    ),
    "Node": ("path value coverage is_leaf"),
    "Performance": ("metrics segments main by swapped provenance figures tables"),
    "Provenance": (
        "algorithm units label removal exact evaluations background_size seed version notes link "
        "threshold threshold_in_units decision target borderline difference"
    ),
    "Reasons": (
        "sentences codes features next_steps protected values std_error provenance _rows "
        "no_next_step"
    ),
    "Report": ("title summary html importance provenance"),
    "Rule": ("conditions"),
    "ScorecardFit": (
        "schema encoding intercept classes axes parts target options text_dates reference power "
        "offset exposure rows good base_points even_points double bad_rate"
    ),
    "ScorecardTerm": "axes values std_error shares counts freedom points bad_rates",
    "Slope": ("column position origin stand_in"),
    "SparseAttribution": (
        "features baseline prediction provenance _effects _errors _stored _of_column _names "
        "_is_array _counts _typical"
    ),
    "SparseMatrix": "cells columns starts shift",
    "Surrogate": (
        "kind weights coverage intercept fidelity std_error provenance _terms _spreads _nodes "
        "_link _of_target _held_out _schema _gaps _exposure"
    ),
    "WeakSpots": (
        "verdict off_everywhere overall rules sentences measures rows share actual expected gap "
        "low high p_adjusted provenance kind overall_measure conditions schema highest"
    ),
}


@pytest.fixture(scope="module")
def records():
    for name in wf.__all__:  # a record is stated when its module is imported
        getattr(wf, name)
    return BY_NAME


def test_every_record_has_the_keys_of_format_2_in_their_order(records):
    assert {name: " ".join(record.keys) for name, record in records.items()} == KEYS


@pytest.mark.parametrize("name", KEYS)
def test_no_field_is_lost_in_saving(records, name):
    record = records[name]
    stated = {key.field or label for label, key in record.keys.items()}
    assert stated == {field.name for field in dataclasses.fields(record.cls) if field.init}
