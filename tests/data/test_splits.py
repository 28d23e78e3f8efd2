import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zachvit_timm.data.samples import Source
from zachvit_timm.data.splits import make_folds, make_split
from zachvit_timm.errors import InputError


def source(labels, parts=None, patients=None):
    ids, classes = list(map(str, range(len(labels)))), tuple("abc"[: max(labels) + 1])
    return Source("data", classes, ids, np.array(labels), np.array(parts or [""] * len(ids)), ids, iter, patients)


@given(st.integers(0, 999), st.integers(2, 5))
def test_no_patient_is_in_two_places_and_each_is_tested_once(seed, folds):
    patients = np.repeat(np.arange(30), np.random.default_rng(seed).integers(1, 5, 30))
    data = source(patients % 3, patients=patients.astype(str))
    splits = make_folds(data, folds, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(patients)))
    for split in [*splits, make_split(data, seed)]:
        parts = split.train, split.validation, split.test
        assert sum(len(set(patients[rows])) for rows in parts) == 30
        assert all(set(data.labels[rows]) == {0, 1, 2} for rows in parts)


def test_splits_are_stratified_and_seeded():
    data = source([0] * 100 + [1] * 20)
    first, again, other = (make_split(data, seed, shots=5) for seed in (1, 1, 2))
    counts = [
        np.bincount(data.labels[rows]).tolist() for rows in (first.train, first.validation, first.test, first.spare)
    ]
    assert counts == [[5, 5], [15, 3], [15, 3], [65, 9]]
    assert first.train.tolist() == again.train.tolist() != other.train.tolist()


def test_a_given_test_split_is_kept_and_validation_comes_from_training():
    split = make_split(source([0, 1] * 10, ["train"] * 16 + ["test"] * 4), 0)
    assert split.test.tolist() == [16, 17, 18, 19] and sorted([*split.train, *split.validation]) == list(range(16))


@pytest.mark.parametrize(
    ("data", "shots", "message"),
    [
        (source([0] * 9 + [1] * 2), None, "class 'b' has too few images"),
        (source([0] * 20 + [1] * 9), 10, "class 'b' has too few training images for 10 shots: 7 of 10"),
        (
            source([0, 0, 1], ["train", "validation", "test"]),
            None,
            "class 'b' is missing from the training split",
        ),
        (source([0] * 9), None, "only the class 'a'"),
    ],
)
def test_too_little_data(data, shots, message):
    with pytest.raises(InputError, match=message):
        make_split(data, 0, shots)
