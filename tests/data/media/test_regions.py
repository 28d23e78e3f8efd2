import numpy as np
import pytest
from helpers import speckle

from zachvit_timm.data import read_clip
from zachvit_timm.data.lung.regions import resolve_region
from zachvit_timm.data.lung.simulate import simulate_clip
from zachvit_timm.errors import InputError


def found(clip):
    (left, top, right, bottom), mask = resolve_region(clip, "auto", "clip")
    inside = np.zeros(clip.shape[1:], bool)
    inside[top:bottom, left:right] = True if mask is None else mask
    return inside


@pytest.mark.parametrize("frames", [20, 1])
def test_the_found_region_leaves_burned_in_text_outside(frames):
    clip = simulate_clip(True, "", np.random.default_rng(0))[:frames]
    text = np.zeros(clip.shape[1:], bool)
    text[2:14, :90] = text[24:34, 18:52] = True  # the second lies in a corner of the sector's bounding box
    clip[:, text] = 255 * (np.arange(text.sum()) % 3 == 0)
    clip[:, 180:188, 230:250] = speckle(0, len(clip), (8, 20), 255)  # a running clock
    inside = found(clip)
    assert not (inside & text).any() and not inside[180:188, 235:250].any()
    assert inside[40:170, 110:146].all()


def test_given_regions_must_fit():
    assert resolve_region(np.zeros((1, 480, 640)), "paper", "a")[0] == (285, 65, 395, 400)
    with pytest.raises(InputError, match=r"a\.mp4: the region .* does not fit in its 64x48 frames"):
        resolve_region(speckle(0), "paper", "a.mp4")


@pytest.mark.parametrize("margin", [0, 6])
@pytest.mark.parametrize(("background", "far_field"), [(0, 8), (0, 50), (16, 30)])
def test_a_still_keeps_its_smooth_far_field_and_loses_the_banner_that_touches_it(background, far_field, margin):
    y, x = np.mgrid[:300, :400]
    depth = np.hypot(x - 200, y + 10)
    fan = (np.abs(np.arctan2(x - 200, y + 10)) < 0.6) & (y >= 36) & (depth < 295)
    still = np.where(fan, np.where(depth < 130, speckle(0, 1, fan.shape, 200)[0], far_field), background)
    still[margin:36, margin : 400 - margin] = 70
    still[12:22, 30:150:3] = 255  # a name
    inside = found(still.astype(np.uint8)[None])
    assert inside[fan].mean() > 0.98 and inside[~fan].mean() < 0.07 and not inside[:30].any()


def test_a_blank_still_is_kept_whole():
    assert found(np.full((1, 48, 64), 90, np.uint8)).all()


def test_a_real_frame_alone_keeps_what_moves_in_its_clip(real_data):
    kept = []
    for path in sorted((real_data / "lung/clips").iterdir())[::6]:
        clip = read_clip(path, 12)
        kept.append(found(clip[6:7])[found(clip)].mean())
    assert np.median(kept) > 0.95
