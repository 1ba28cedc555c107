import pytest

from whyfit._predictor.decisions import is_event


@pytest.mark.parametrize(
    "classes", [(0, 1), ("No", "Yes"), ("good", "late"), ("current", "default")]
)
def test_the_second_class_is_plainly_the_event(classes):
    assert is_event(classes)


@pytest.mark.parametrize(
    "classes", [("bad", "good"), ("A", "B"), ("declined", "fraud"), ("approved", "paid"), (0, 1, 2)]
)
def test_other_classes_need_a_label(classes):
    assert not is_event(classes)
