import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pydicom
import pytest
from helpers import write_dicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from zachvit_timm.data import read_clip
from zachvit_timm.data.media.clips import first_frame, is_clip
from zachvit_timm.data.media.images import read_still
from zachvit_timm.errors import InputError

BUNDLED = Path(pydicom.__file__).parent / "data/test_files"  # pydicom's own lookup may download
CLIP = np.stack([np.add.outer(np.arange(48), np.arange(64)) + 12 * at for at in range(12)]).astype(np.uint8)
COLOUR = np.stack([CLIP[11], CLIP[0], 255 - CLIP[6]], -1)
RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)


def tags(**values):
    data = pydicom.Dataset()
    data.update(values)
    return data


def changed(path, syntax=None, **values):
    """With tags that need not suit the pixels. None removes one."""
    data = pydicom.dcmread(path)
    data.update({name: value for name, value in values.items() if value is not None})
    for name in (name for name, value in values.items() if value is None):
        delattr(data, name)
    data.file_meta.TransferSyntaxUID = syntax or data.file_meta.TransferSyntaxUID
    data.save_as(path)
    return path


def packed(path, syntax, streams, pieces=1, **values):
    return changed(path, syntax, PixelData=encapsulate(list(map(bytes, streams)), pieces, has_bot=False), **values)


def gap(read, expected):
    assert read.shape == expected.shape
    return np.abs(read.astype(float) - expected).max()


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (CLIP, {}),
        (255 - CLIP, {"photometric": "MONOCHROME1"}),
        (np.stack([CLIP] * 3, -1), {"photometric": "RGB"}),
        (np.stack([CLIP, *[np.full_like(CLIP, 128)] * 2], -1), {"photometric": "YBR_FULL"}),
        (CLIP * np.uint16(257), {"bits": 16}),
        (CLIP * np.uint16(16), {"bits": 16}),
        (4095 - CLIP * np.uint16(16), {"bits": 12, "photometric": "MONOCHROME1"}),
        (CLIP + np.int16(-1000), {"bits": 16, "WindowCenter": -872, "WindowWidth": 256}),
    ],
)
def test_dicom_forms_give_the_same_grey(tmp_path, pixels, options):
    clip = read_clip(write_dicom(tmp_path / "IM0001", pixels, **options))
    assert clip.dtype == np.uint8 and np.abs(clip.astype(int) - CLIP).max() <= 1


@pytest.mark.parametrize("syntax", ["RLELossless", "DeflatedExplicitVRLittleEndian"])
def test_compressed_dicom(tmp_path, syntax):
    data = pydicom.dcmread(write_dicom(tmp_path / "a.DCM", CLIP))
    if syntax == "RLELossless":
        data.compress(pydicom.uid.RLELossless)
    data.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    data.save_as(tmp_path / "a.DCM")
    assert np.array_equal(read_clip(tmp_path / "a.DCM", 3), CLIP[[2, 6, 10]])


def test_one_frame_stays_one_and_a_hot_pixel_changes_nothing_else(tmp_path):
    pixels = CLIP[-1] * np.uint16(16)
    plain = read_clip(write_dicom(tmp_path / "a", pixels, bits=16))
    pixels[0, 0] = 65535
    assert plain.shape == (1, 48, 64)
    assert np.count_nonzero(read_clip(write_dicom(tmp_path / "b", pixels, bits=16)) != plain) == 1


@pytest.mark.parametrize(
    ("syntax", "encode", "tolerance"),
    [
        (uid.JPEGExtended12Bit, lambda pixels: imagecodecs.jpeg8_encode(pixels, 98, bitspersample=12), 8),
        (uid.JPEGLosslessSV1, lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12), 0),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, 0),
        (uid.JPEG2000Lossless, lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="J2K"), 0),
        (uid.HTJ2KLossless, lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True), 0),
    ],
)
def test_deep_compressions_keep_their_values_and_a_cut_stream_is_refused(tmp_path, syntax, encode, tolerance):
    path = packed(write_dicom(tmp_path / "a", RAMP, bits=12, PatientID=" P1 "), syntax, [encode(RAMP)], pieces=3)
    with ThreadPoolExecutor(2) as pool:
        for still in pool.map(read_still, [path, path.read_bytes()] * 2, "abcd"):
            assert gap(still.pixels, RAMP) <= tolerance and still.patient == "P1"
    with pytest.raises(InputError, match=r"^a: .*truncated"):
        read_still(packed(path, syntax, [encode(RAMP)[:-40]]), "a")


@pytest.mark.parametrize(
    ("codec", "format", "syntax"),
    [("h264", "mp4", uid.MPEG4HP41), ("h264", "mpegts", uid.MPEG4HP41), ("mpeg2video", "mpeg2video", uid.MPEG2MPML)],
)
def test_video_inside_dicom(tmp_path, codec, format, syntax):
    with av.open(str(video := tmp_path / "video"), "w", format=format) as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48)
        for frame in CLIP:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    path = packed(write_dicom(tmp_path / "a", CLIP, PatientID="P1"), syntax, [video.read_bytes()], pieces=2)
    assert np.array_equal(read_clip(path), read_clip(video)) and np.abs(read_clip(path) - CLIP.astype(int)).mean() < 2
    assert is_clip(path) and first_frame(path).patient == "P1"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("LINEAR", ((RAMP * 2.0 - 1000 - 2999.5) / 1999 + 0.5).clip(0, 1)),
        ("LINEAR_EXACT", ((RAMP * 2.0 - 1000 - 3000) / 2000 + 0.5).clip(0, 1)),
        ("SIGMOID", 1 / (1 + np.exp(-4 * (RAMP * 2.0 - 1000 - 3000) / 2000))),
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_first_window_follows_the_rescale(tmp_path, function, expected, photometric):
    window = {"WindowCenter": [3000, 5], "WindowWidth": [2000, 9], "VOILUTFunction": function}
    path = write_dicom(tmp_path / "a", RAMP, photometric, 12, RescaleSlope=2, RescaleIntercept=-1000, **window)
    still = read_still(path, path)
    assert still.range is None
    assert gap(still.pixels, 255 * (1 - expected if photometric == "MONOCHROME1" else expected)) < 0.51


@pytest.mark.parametrize(("bits", "vr", "dtype"), [(16, "OW", "<u2"), (12, "US", int), (8, "OW", "u1"), (8, "US", int)])
def test_voi_lut(tmp_path, bits, vr, dtype):
    entries = np.rint(np.sqrt(np.linspace(0, 1, 2000)) * (2**bits - 1)).astype(dtype)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [2000, 500, bits])
    table.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    path = write_dicom(tmp_path / "a", RAMP, bits=12, VOILUTSequence=[table])
    assert gap(read_clip(path)[0], 255 * np.sqrt(((RAMP - 500.0) / 1999).clip(0, 1))) < 0.6


def test_functional_groups_give_each_frame_its_window_and_rescale(tmp_path):
    shared = [tags(FrameVOILUTSequence=[tags(WindowCenter=128, WindowWidth=256)])]
    own = [tags(PixelValueTransformationSequence=[tags(RescaleSlope=1, RescaleIntercept=-99 * at)]) for at in range(12)]
    own[3].FrameVOILUTSequence = [tags(WindowCenter=138, WindowWidth=256)]
    pixels = CLIP + 99 * np.arange(12, dtype=np.uint16)[:, None, None]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": own}
    expected = CLIP.copy()
    expected[3] -= 10
    assert np.array_equal(read_clip(write_dicom(tmp_path / "a", pixels, bits=12, **groups), 6), expected[1::2])


def test_without_a_window_values_are_rescaled_and_higher_is_brighter(tmp_path):
    path = write_dicom(tmp_path / "a", RAMP, bits=12, RescaleSlope=1, RescaleIntercept=-1024, WindowWidth=0)
    assert np.array_equal(read_still(path, path).pixels, RAMP - 1024.0)
    for bits in (12, 16):  # the second overstates the depth
        still = read_still(write_dicom(tmp_path / "a", 4095 - RAMP, "MONOCHROME1", bits), "a")
        assert gap(np.asarray(still.image()), RAMP * (255 / 4095)) <= 1


@pytest.mark.parametrize(("keyword", "dtype"), [("FloatPixelData", "<f4"), ("DoubleFloatPixelData", "<f8")])
def test_float_pixels(tmp_path, keyword, dtype):
    values = (CLIP / 255).astype(dtype)
    absent = dict.fromkeys(["PixelData", "BitsStored", "HighBit", "PixelRepresentation"])
    path = write_dicom(tmp_path / "a", CLIP)
    changed(path, BitsAllocated=8 * values.itemsize, **absent, **{keyword: values.tobytes()})
    assert np.array_equal(read_clip(path), CLIP)
    assert gap(read_clip(changed(path, WindowCenter=0.25, WindowWidth=0.5)), (2.0 * CLIP).clip(0, 255)) == 0
    with pytest.raises(InputError, match="NaN"):
        read_clip(changed(path, **{keyword: (values * np.nan).tobytes()}))


@pytest.mark.parametrize("tag", ["YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("subsampled", [False, True])
def test_uncompressed_ybr_is_read_by_its_length(tmp_path, tag, subsampled):
    frames = np.stack([COLOUR, COLOUR[::-1]])
    ybr = pydicom.pixels.convert_color_space(frames, "RGB", "YBR_FULL")
    data = ybr.reshape(-1, 6)[:, [0, 3, 1, 2]] if subsampled else ybr
    expected = read_clip(path := write_dicom(tmp_path / "a", frames, "RGB"))
    assert gap(read_clip(changed(path, PhotometricInterpretation=tag, PixelData=data.tobytes())), expected) <= 1


@pytest.mark.filterwarnings("ignore:The .0028,0004.")
@pytest.mark.parametrize("tag", ["RGB", "YBR_FULL", "YBR_FULL_422", "MONOCHROME2"])
@pytest.mark.parametrize("kind", ["ybr", "unmarked ybr", "rgb", "jpeg 2000"])
def test_the_codestream_overrules_a_wrong_colour_tag(tmp_path, tag, kind):
    options = {"format": "JPEG2000", "mct": 1, "no_jp2": True} if kind == "jpeg 2000" else {"format": "JPEG"}
    Image.fromarray(COLOUR).save(file := io.BytesIO(), quality=98, keep_rgb=kind == "rgb", **options)
    stream = file.getvalue().replace(b"JFIF", b"none") if kind == "unmarked ybr" else file.getvalue()
    syntax = uid.JPEG2000Lossless if kind == "jpeg 2000" else uid.JPEGBaseline8Bit
    path = packed(write_dicom(tmp_path / "a", COLOUR, "RGB"), syntax, [stream], PhotometricInterpretation=tag)
    assert gap(read_still(path, path).pixels, COLOUR) <= 4


@pytest.mark.parametrize("declared", [None, 0, 1, 5, 40])
@pytest.mark.parametrize("pieces", [0, 1, 3])
def test_frames_are_counted_in_the_pixel_data(tmp_path, declared, pieces):
    path = changed(write_dicom(tmp_path / "a", CLIP), NumberOfFrames=declared)
    if pieces:
        packed(path, uid.JPEGLSLossless, map(imagecodecs.jpegls_encode, CLIP), pieces)
    assert is_clip(path) and np.array_equal(read_clip(path), CLIP)


def test_a_file_cut_between_two_compressed_frames_is_refused(tmp_path):
    path = packed(write_dicom(tmp_path / "a", CLIP), uid.JPEGLSLossless, map(imagecodecs.jpegls_encode, CLIP))
    path.write_bytes(path.read_bytes().rpartition(b"\xfe\xff\x00\xe0")[0])
    with pytest.raises(InputError, match="truncated"):
        read_clip(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "twin", "tolerance"),
    [
        *[(f"MR_small_{form}", "MR_small", 0) for form in ("RLE", "bigendian", "implicit", "jp2klossless", "padded")],
        ("SC_rgb_small_odd_big_endian", "SC_rgb_small_odd", 0),
        ("SC_rgb_jpeg", "SC_rgb_jpeg_dcmd", 2),
        ("SC_rgb_rle_16bit_2frame", "SC_rgb_rle_2frame", 0),
        ("SC_rgb_dcmtk_+eb+cy+s4", "SC_rgb_rle", 3),
        ("badVR", "rtdose", 0),
    ],
)
def test_pydicoms_files_equal_their_twins(name, twin, tolerance):
    assert gap(read_clip(BUNDLED / f"{name}.dcm"), read_clip(BUNDLED / f"{twin}.dcm")) <= tolerance


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_files_are_read_unless_damaged_or_without_an_image():
    refused = {}
    for path in BUNDLED.glob("*.dcm"):
        try:
            first_frame(path)
        except InputError as error:
            refused[path.stem] = str(error)
    damaged = {name for name, message in refused.items() if "holds no image" not in message}
    assert damaged == {"MR_truncated", "JPEG2000-embedded-sequence-delimiter"} and "rtplan" in refused


def test_real_dicom(real_data):
    swapped, rle = (read_clip(real_data / f"dicom/OBXXXX1A_{name}.dcm") for name in ("expb", "rle_2frame"))
    assert rle.shape == (2, 600, 800) and np.array_equal(swapped[0], rle[0])
    for name in ("US1_J2KI", "gdcm-US-ALOKA-16"):
        clip = read_clip(real_data / f"dicom/{name}.dcm")
        assert clip.shape == (1, 480, 640) and 15 < clip.mean() < 80 and clip.max() > 240
    assert read_clip(pydicom.examples.get_path("ybr_color")).shape == (30, 240, 320)
