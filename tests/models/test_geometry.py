import geoopt
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from zachvit_timm.models.geometry import GEOMETRIES, distance
from zachvit_timm.models.heads import Prototypes

CURVATURES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
seeds, curvatures = st.integers(0, 999), st.sampled_from(CURVATURES)


def vectors(seed, length):
    generator = torch.Generator().manual_seed(seed)
    return (torch.randn(11, 64, dtype=torch.float64, generator=generator) * length / 8).split([7, 4])


@given(seeds, curvatures, st.floats(1e-3, 100))
def test_poincare_equals_klein(seed, c, length):
    x, y = vectors(seed, length)
    assert_close(distance(x, y, "klein", c), distance(x, y, "poincare", c), atol=5e-7, rtol=0)


@given(seeds, curvatures, st.floats(1e-2, 2))
def test_distances_agree_with_geoopt(seed, c, length):
    x, y = vectors(seed, length / c**0.5)
    ball = geoopt.PoincareBall(torch.tensor(c, dtype=torch.float64))
    assert_close(distance(x, y, "poincare", c), ball.dist(ball.expmap0(x)[:, None], ball.expmap0(y)))
    angles = geoopt.Sphere().dist(F.normalize(x)[:, None], F.normalize(y))
    assert_close(distance(x, y, "spherical", c), angles / c**0.5)


@given(seeds, curvatures, st.floats(1e-2, 50), st.sampled_from(GEOMETRIES))
def test_float32_stays_close_to_float64(seed, c, length, geometry):
    x, y = vectors(seed, length)
    assert_close(
        distance(x.float(), y.float(), geometry, c).double(),
        distance(x, y, geometry, c),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("c", CURVATURES)
@pytest.mark.parametrize("autocast", [False, True])
def test_finite_at_zero_huge_and_coincident_vectors(geometry, c, autocast):
    torch.manual_seed(0)
    head = Prototypes(64, 4, geometry, c)
    head.weight.data[1], head.weight.data[2] = 0, 1e6
    points = head.weight.detach()
    x = torch.cat([points, -points, torch.randn(4, 64) * torch.tensor([1e-30, 5, 1e8, 1e30])[:, None]]).requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        logits = head(x)
    loss = F.cross_entropy(logits, torch.arange(12) % 4)
    loss.backward()
    assert logits.dtype == torch.float32
    assert all(value.isfinite().all() for value in (loss, x.grad, head.weight.grad, head.raw_scale.grad))
    with torch.no_grad():  # the tuned path; the plain one clips the last row's entries at 1e15
        assert_close(head(x)[:-1], logits[:-1], atol=1e-3, rtol=1e-4)
