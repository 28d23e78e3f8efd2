import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from zachvit_timm.data.dealing import deal


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_the_shares_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    rows, count = rng.integers(60, 300), int(rng.integers(2, 11))
    labels = rng.choice(classes := rng.integers(2, 12), rows, p=rng.dirichlet(np.ones(classes))) * 2
    groups = rng.integers(0, rows // 3, rows) if seed % 2 else rng.permutation(rows)
    homes = deal(labels, groups, count, seed)
    theirs = StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(labels, labels, groups)
    assert [np.flatnonzero(homes == at).tolist() for at in range(count)] == [test.tolist() for _, test in theirs]
