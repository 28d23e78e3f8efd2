import av
import numpy as np
import pydicom
import pytest
from helpers import speckle, write_dicom
from PIL import Image

from zachvit_timm.data import read_clip
from zachvit_timm.data.lung.regions import resolve_region
from zachvit_timm.data.lung.simulate import simulate_clip, write_video
from zachvit_timm.errors import InputError

CLIP = np.stack([np.add.outer(np.arange(48), np.arange(64)) + 12 * at for at in range(12)]).astype(np.uint8)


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


def test_video_gif_and_numbered_frames(tmp_path):
    write_video(tmp_path / "a.mp4", CLIP)
    (tmp_path / "a.mp4").rename(tmp_path / "a.AVI")
    frames = [Image.fromarray(frame) for frame in CLIP]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/Thumbs.db").touch()
    for at, frame in enumerate(frames):
        frame.save(tmp_path / f"frames/f{at}.png")
    for name in ("a.AVI", "a.gif", "frames"):
        assert np.abs(read_clip(tmp_path / name).astype(int) - CLIP).mean() < 1
        assert np.array_equal(read_clip(tmp_path / name, 4), read_clip(tmp_path / name)[1::3])


@pytest.mark.parametrize("name", ["a.dcm", "a.mp4", "a.avi"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_truncated_clips_are_named(tmp_path, name, kept):
    (write_dicom if name == "a.dcm" else write_video)(tmp_path / name, speckle(0, 30, (96, 128)))
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match=f"{name}: cannot be read as a clip"):
        read_clip(tmp_path / name, 24)


@pytest.mark.parametrize("frames", [20, 1])
def test_the_found_region_leaves_burned_in_text_outside(frames):
    clip = simulate_clip(True, "", np.random.default_rng(0))[:frames]
    text = np.zeros(clip.shape[1:], bool)
    text[2:14, :90] = text[24:34, 18:52] = True  # the second lies in a corner of the sector's bounding box
    clip[:, text] = 255 * (np.arange(text.sum()) % 3 == 0)
    clip[:, 180:188, 230:250] = speckle(0, len(clip), (8, 20), 255)  # a running clock
    (left, top, right, bottom), mask = resolve_region(clip, "auto", "clip")
    inside = np.zeros_like(text)
    inside[top:bottom, left:right] = mask
    assert not (inside & text).any() and not inside[180:188, 235:250].any()
    assert inside[40:170, 110:146].all()


def test_given_regions_must_fit():
    assert resolve_region(np.zeros((1, 480, 640)), "paper", "a")[0] == (285, 65, 395, 400)
    with pytest.raises(InputError, match=r"a\.mp4: the region .* does not fit in its 64x48 frames"):
        resolve_region(CLIP, "paper", "a.mp4")


def test_real_dicom(real_data):
    swapped, rle = (read_clip(real_data / f"dicom/OBXXXX1A_{name}.dcm") for name in ("expb", "rle_2frame"))
    assert rle.shape == (2, 600, 800) and np.array_equal(swapped[0], rle[0])
    for name in ("US1_J2KI", "gdcm-US-ALOKA-16"):
        clip = read_clip(real_data / f"dicom/{name}.dcm")
        assert clip.shape == (1, 480, 640) and 15 < clip.mean() < 80 and clip.max() > 240
    assert read_clip(pydicom.examples.get_path("ybr_color")).shape == (30, 240, 320)


def test_real_videos_give_every_frame(real_data):
    for path in sorted((real_data / "lung/clips").iterdir()):
        with av.open(str(path)) as container:
            assert len(read_clip(path)) == sum(1 for _ in container.decode(video=0)), path


def test_a_video_whose_tags_are_not_utf8(tmp_path):
    write_video(path := tmp_path / "a.avi", CLIP)
    clean = read_clip(path)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Löwe".encode("latin-1"), 1))
    assert np.array_equal(read_clip(path), clean)
