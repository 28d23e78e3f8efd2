import numpy as np
import pytest

from zachvit_timm.data.media.images import Still
from zachvit_timm.data.media.scale import fit_scale


@pytest.mark.parametrize(
    ("ranges", "scale"),
    [
        ([], None),
        ([(100, 900), (2000, 4000)], (0, 4095)),
        ([(5, 1000)], (0, 1023)),
        ([(300, 60000)], (0, 65535)),
        ([(0.1, 0.8)], (0, 1)),
        ([(-1024, 1500), (-1000, 2000)], (-1024, 2000)),
        ([(31700, 34000)], (31700, 34000)),
        ([(50000, 65000)], (50000, 65000)),
        ([(0, 1e6)], (0, 1e6)),
        ([(100, 4000)] * 9 + [(-30000, 65535)], (0, 4095)),
        ([(0, 0)] * 9 + [(100, 4000)], (0, 4095)),
        ([(2000, 2000)], (0, 4095)),
        ([(-5, -5)], (-5, 0)),
    ],
)
def test_one_scale_for_a_set(ranges, scale):
    assert fit_scale(iter(ranges)) == scale


@pytest.mark.parametrize("shape", [(4, 4), (28, 28), (28, 28, 3), (300, 300)])
def test_hot_and_dead_pixels_are_outside_the_range(shape):
    pixels = np.full(shape, 1000, np.uint16)
    pixels[shape[0] // 2 :] = 3000
    pixels[0, :2], pixels[-1, :2] = 65535, 0
    assert Still(pixels, "").range == (1000, 3000)


def test_values_beyond_a_given_scale_are_clipped():
    still = Still(np.array([[-7, 100, 150, 355, 9000]], np.int16), "")
    assert np.asarray(still.image((100, 355))).tolist() == [[0, 0, 50, 255, 255]]
    assert np.asarray(Still(np.array([[3, 9]], np.uint8), "").image((100, 355))).tolist() == [[3, 9]]
