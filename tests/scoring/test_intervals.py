import json
from pathlib import Path

import interval_coverage
import numpy as np
import pytest
from scipy import stats

from zachvit_timm.scoring import score
from zachvit_timm.scoring.metrics import estimators
from zachvit_timm.scoring.tables import bracketed


@pytest.mark.parametrize(("right", "count"), [(0, 1), (2, 2), (0, 7), (5, 5), (81, 263), (999, 1000)])
def test_a_proportion_of_independent_rows_has_the_exact_interval(predictions, right, count):
    scores = score(predictions([1] * count, np.arange(count) < right, positive=1), intervals=True)
    exact = stats.binomtest(right, count).proportion_ci()
    assert scores["intervals"]["sensitivity"] == pytest.approx(list(exact))


@pytest.mark.parametrize("count", [2, 6, 5000])
@pytest.mark.parametrize("perfect", [True, False])
def test_no_interval_is_a_point(predictions, count, perfect):
    labels = np.arange(count) % 2
    scores = score(predictions(labels, labels == perfect, positive=1), intervals=True)
    for name, (low, high) in scores["intervals"].items():
        assert 0 <= low <= scores[name] <= high <= 1 and high - low > 1 / count, name
    if perfect:
        assert scores["intervals"]["roc_auc"][0] == pytest.approx(0.025 ** (2 / count))


def test_close_ends_are_printed_with_more_digits():
    assert (bracketed(0.5, 1), bracketed(0.99993, 1)) == ("[0.500, 1.000]", "[0.9999, 1.0000]")


def test_copies_in_a_group_add_no_certainty(predictions):
    rng = np.random.default_rng(0)
    labels, p = rng.integers(3, size=60), rng.dirichlet([1, 1, 1], 60)
    once = score(predictions(labels, p), intervals=True)["intervals"]
    copied = predictions(labels.repeat(5), p.repeat(5, 0), groups=np.arange(60).repeat(5))
    np.testing.assert_allclose(list(score(copied, intervals=True)["intervals"].values()), list(once.values()))


@pytest.mark.parametrize("classes", [2, 3])
def test_influences_are_the_derivatives_of_the_scores(predictions, classes):
    rng = np.random.default_rng(1)
    votes = rng.integers(1, 6, (40, classes))
    rows = predictions(
        rng.integers(classes, size=40), votes / votes.sum(1, keepdims=True), positive=0 if classes == 2 else None
    )
    for name, estimator in estimators(rows)[0].items():
        slopes = (estimator.at(1 + 1e-6 * np.eye(40)) - estimator.value) / 1e-6
        assert estimator.influence() == pytest.approx(slopes, abs=1e-6), name


def test_intervals_cover_the_truth_when_a_patients_images_are_alike():
    found = interval_coverage.coverage(interval_coverage.DESIGNS["mixed labels"], [30], 150, population=20_000)[30]
    assert min(one["coverage"] for one in found.values()) >= 0.92
    assert found["accuracy"]["width"] < 0.3


def test_the_recorded_coverage_is_at_least_92_percent():
    path = Path(interval_coverage.__file__).parent / "results" / "interval_coverage.json"
    designs = json.loads(path.read_text())["results"]["designs"]
    assert list(designs) == list(interval_coverage.DESIGNS)
    for sizes in designs.values():
        assert min(one["coverage"] for size in ("10", "30", "200") for one in sizes[size].values()) >= 0.92
