import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import timm
import torch
from helpers import picture
from PIL import Image, ImageOps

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


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("form", ["png", "tiff", "planar tiff"])
def test_12_bit_colour_in_a_16_bit_file_keeps_its_values(form, channels):
    deep = np.rint(np.asarray(IMAGE.convert("RGBA"))[..., :channels] * (4095 / 255)).astype(np.uint16)
    if form == "png":
        content = imagecodecs.png_encode(deep)
    elif form == "tiff":
        content = imagecodecs.tiff_encode(deep, photometric="rgb", compression="lzw")
    else:
        content = imagecodecs.tiff_encode(np.moveaxis(deep, -1, 0).copy(), photometric="rgb", planarconfig="separate")
    still = read_still(bytes(content), "x")
    assert np.array_equal(still.pixels, deep[..., :3]) and np.array_equal(still.image(), IMAGE)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_colour_is_turned_as_8_bit_colour_is(tmp_path, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    IMAGE.save(tmp_path / "a.png", exif=exif)
    plain, deep = (tmp_path / "a.png").read_bytes(), imagecodecs.png_encode(np.asarray(IMAGE) * np.uint16(257))
    chunk = plain[plain.index(b"eXIf") - 4 : plain.index(b"IDAT") - 4]
    still = read_still(bytes(deep[:33] + chunk + deep[33:]), "x")
    assert np.array_equal(still.image(), ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))


def test_a_tiffs_preview_is_not_a_frame_and_white_may_be_zero(tmp_path):
    preview = IMAGE.resize((8, 8))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    IMAGE.save(tmp_path / "a.tif", save_all=True, append_images=[preview])
    assert np.array_equal(read_still(tmp_path / "a.tif", "x").pixels, IMAGE)
    content = imagecodecs.tiff_encode(~(GREY * np.uint16(257)), photometric="miniswhite")
    assert np.array_equal(read_still(bytes(content), "x").image(), GREY)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (b"", "not a format"),
        (np.zeros((3, 32, 32), np.uint8), "its shape"),
        (np.zeros((0, 4)), "its shape"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.full((4, 4), "a"), "not real numbers"),
        ("missing.png", "No such file"),
    ],
)
def test_bad_input_is_named(item, cause):
    with pytest.raises(InputError, match=f"^row 3: cannot be read as an image .*{cause}"):
        read_still(item, "row 3")


def test_png_and_jpeg_load_no_other_codec(tmp_path):
    for name in ("a.png", "a.jpg"):
        IMAGE.save(tmp_path / name)
    code = (
        "import importlib.util as util, sys\n"  # the package's own __init__ is left out: it loads PyTorch
        "sys.modules['zachvit_timm'] = util.module_from_spec(util.find_spec('zachvit_timm'))\n"
        "from zachvit_timm.data.media import clips, images\n"
        "for path in sys.argv[1:]: clips.is_clip(path), images.read_still(path, path)\n"
        "assert not {'av', 'pydicom', 'imagecodecs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()], check=True)
