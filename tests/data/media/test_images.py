import numpy as np
import pytest
import timm
import torch
from helpers import picture
from PIL import Image

from zachvit_timm.data.media.images import fit_image, read_still
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Preprocess

SMALL = Preprocess((3, 32, 32))
IMAGE = picture((120, 90, 150), np.random.default_rng(0))
GREY = np.asarray(IMAGE.convert("L"))


def read(image, path, **options):
    image.save(path, **options)
    return fit_image(read_still(path, path).image(), SMALL).astype(int)


@pytest.mark.parametrize(
    "preprocess", [SMALL, Preprocess((3, 32, 32), interpolation="bicubic", crop_mode="center", crop_pct=0.8)]
)
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P", "CMYK", "1"])
def test_equals_timms_transform(preprocess, mode):
    image = IMAGE.convert(mode)
    expected = timm.data.create_transform(**preprocess.data_config())(image.convert("RGB"))
    assert torch.equal(torch.from_numpy(fit_image(read_still(image, "x").image(), preprocess)) / 255, expected)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        ("png", GREY * np.uint16(257)),
        ("tif", GREY * np.uint16(257)),
        ("png", GREY * np.uint16(16)),
        ("tif", GREY / np.float32(255)),
    ],
)
def test_deep_pixels_equal_their_8_bit_form(tmp_path, suffix, pixels):
    deep = read(Image.fromarray(pixels), tmp_path / f"deep.{suffix}")
    assert np.abs(deep - read(Image.fromarray(GREY), tmp_path / "plain.png")).max() <= 1


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = read(IMAGE.transpose(Image.Transpose.ROTATE_90), tmp_path / "turned.png", exif=exif)
    assert np.array_equal(turned, read(IMAGE, tmp_path / "plain.png"))


def test_a_stack_of_pages_is_not_cut_to_its_first(tmp_path):
    with pytest.raises(InputError, match=r"stack\.tif: holds several frames"):
        read(IMAGE, tmp_path / "stack.tif", save_all=True, append_images=[IMAGE])
