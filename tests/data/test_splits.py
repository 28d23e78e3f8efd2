import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zachvit_timm.data.identity import Look, Mark
from zachvit_timm.data.readers.listing import Listing
from zachvit_timm.data.samples import check
from zachvit_timm.data.splits import folds_by, make_folds, make_split
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Columns


def table(labels, parts=None, patients=(), keys=None, **others):
    ids = list(map(str, range(len(labels))))
    looks = [Look(key, [Mark(key)]) for key in keys or ids]
    cells = {"label": ["abc"[label] for label in labels], "split": parts or [""] * len(ids)}
    cells |= {"patient": list(map(str, patients))} if len(patients) else {}
    return check(Listing("data", ids, iter, cells, others, exam_looks=lambda rows: iter(looks)), Columns())


@given(st.integers(0, 999), st.integers(2, 5), st.booleans())
def test_no_patient_is_in_two_places_and_each_is_tested_once(seed, folds, mixed):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(30), rng.integers(1, 5, 30))
    data = table(rng.integers(3, size=len(patients)) if mixed else patients % 3, patients=patients)
    splits = make_folds(data, folds, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(patients)))
    for split in [*splits, drawn := make_split(data, seed)]:
        assert sum(len(set(patients[rows])) for rows in (split.train, split.validation, split.test)) == 30
        assert all(set(data.labels[rows]) == {0, 1, 2} for rows in (split.train, split.validation, drawn.test))


def test_splits_are_stratified_and_seeded():
    data = table([0] * 98 + [1] * 21)
    first, again, other = (make_split(data, seed, shots=5) for seed in (1, 1, 2))
    counts = [
        np.bincount(data.labels[rows]).tolist() for rows in (first.train, first.validation, first.test, first.spare)
    ]
    assert counts == [[5, 5], [14, 3], [14, 3], [65, 10]]
    assert first.train.tolist() == again.train.tolist() != other.train.tolist()
    assert first.test.tolist() != other.test.tolist()


@given(st.integers(0, 999))
def test_three_of_each_rare_class_are_enough(seed):
    data = table([0] * 40 + [1] * 3 + [2] * 3)
    split = make_split(data, seed)
    assert all(set(data.labels[rows]) == {0, 1, 2} for rows in (split.train, split.validation, split.test))


def test_a_given_test_split_is_kept_and_validation_comes_from_training():
    split = make_split(table([0, 1] * 10, ["train"] * 16 + ["test"] * 4), 0)
    assert sorted(split.test) == [16, 17, 18, 19] and sorted([*split.train, *split.validation]) == list(range(16))


def test_repeats_leave_the_earlier_split_unless_it_is_official():
    data = table([0, 1] * 5, ["train"] * 4 + ["val"] * 3 + ["test"] * 3, keys=list("xyabyczxzd"))
    split, official = make_split(data, 0), make_split(data, 0, keep_repeats=True)
    assert [sorted(rows) for rows in (split.train, split.validation, split.test)] == [[2, 3], [4, 5], [7, 8, 9]]
    assert (split.repeats, official.repeats, len(official.train), len(official.validation)) == (3, 3, 4, 3)


def test_leaving_a_site_out_leaves_its_patients_out():
    patients, sites = np.arange(36) // 2, ["North", "south", "East"] * 12
    sites[:24] = [site for site in ("North", "South", "East") * 4 for _ in range(2)]
    data = table(patients % 2, patients=patients, Site=sites)
    folds = folds_by(data, "site", 0)
    assert [fold.name for fold in folds] == ["East", "North", "South"]
    for fold in folds:
        assert sorted(fold.test) == [row for row, site in enumerate(sites) if site.title() == fold.name]
        assert not set(patients[fold.test]) & set(patients[[*fold.train, *fold.validation]])


@pytest.mark.parametrize(
    ("data", "shots", "message"),
    [
        (table([0] * 9 + [1] * 2), None, "class 'b' has too few images .*: 2 of 3"),
        (table([0] * 21 + [1] * 7), 10, "class 'b' has too few training images for 10 shots: 5 of 10"),
        (table([0, 0, 1], ["train", "validation", "test"]), None, "class 'b' is missing from the training split"),
        (table([0] * 9), None, "only the class 'a'"),
    ],
)
def test_too_little_data(data, shots, message):
    with pytest.raises(InputError, match=message.replace("training images", "training exams")):
        make_split(data, 0, shots)
