import numpy as np
import pytest
from PIL import Image

from zachvit_timm.data.lung.layouts import reduce_clip
from zachvit_timm.specs import Layout


@pytest.mark.parametrize("shape", [(335, 110), (300, 500), (20, 30)])
def test_frames_shrunk_together_equal_frames_shrunk_alone(tmp_path, shape):
    frames = [Image.fromarray(frame) for frame in np.random.default_rng(0).integers(0, 256, (12, *shape), np.uint8)]
    frames[0].save(path := tmp_path / "clip.tif", save_all=True, append_images=frames[1:])
    together = reduce_clip(str(path), "full", Layout("strides"), 4).frames
    alone = np.stack([frame.resize(together.shape[:0:-1], Image.Resampling.BOX) for frame in frames])
    assert together.flags.c_contiguous and np.abs(together.astype(int) - alone).max() <= 1
