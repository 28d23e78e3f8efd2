"""Copies, and the groups that must stay whole."""

import io

import numpy as np
import pytest
from helpers import picture, write_dicom
from PIL import Image

from zachvit_timm.data.identity import Mark, copies, mark, pixel_key
from zachvit_timm.data.samples import open_samples
from zachvit_timm.data.splits import make_split
from zachvit_timm.data.store import SharedStore
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Columns


def marks(images):
    return [mark(pixel_key(np.asarray(image)), image) for image in images]


def as_jpeg(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=70)
    return Image.open(buffer)


def write_tree(root, names):
    rng = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture(120, rng).save(root / name)
    return root


@pytest.mark.parametrize("convert", [as_jpeg, lambda image: image.resize((300, 200)), lambda image: image.convert("L")])
def test_a_converted_image_is_a_copy_of_its_original_alone(convert):
    originals = [picture(120, np.random.default_rng(at), (128, 128)) for at in range(200)]
    assert copies(marks(map(convert, originals)), marks(originals)).tolist() == [[at, at] for at in range(200)]


@pytest.mark.parametrize(("side", "shape"), [(32, 150), (224, 150), (900, 0)])
def test_images_that_only_look_alike_are_not_copies(side, shape):
    base, rng = np.full((side, side), 50), np.random.default_rng(0)
    base[: side // 2] += shape
    alike = marks(Image.fromarray(rng.normal(base, 20).clip(0, 255).astype(np.uint8)) for _ in range(12))
    assert all(first == second for first, second in copies(alike, alike))


def test_any_two_signs_make_a_copy_and_one_does_not():
    def matches(contrast, gap, spread):
        """A thumbnail `gap` grey levels off the first of eight, which differ from each other by about `spread`."""
        rng = np.random.default_rng(0)
        base, *noises = rng.choice([-1, 1], (10, 256))
        known = [128 + contrast * base + spread * bool(at) * noise for at, noise in enumerate(noises[:8])]
        *known, new = (
            Mark(str(at), np.uint8(p).tobytes(), 32) for at, p in enumerate([*known, known[0] + gap * noises[8]])
        )
        return [0, 0] in copies([new], known).tolist()

    # At 32 px, compression explains 2.6 grey levels.
    assert matches(50, 2, 3) and matches(10, 2, 20) and matches(90, 5, 30)
    assert not (matches(10, 2, 3) or matches(90, 5, 8) or matches(10, 5, 30))


def test_subfolders_are_groups_unless_they_only_wrap_or_restart(tmp_path):
    def count(names, **columns):
        root = write_tree(tmp_path / str(len(list(tmp_path.iterdir()))), names)
        return len(set(open_samples(root, Columns(**columns)).groups))

    videos = [f"{label}/frames/{label}{video}/{at}.png" for label in "ab" for video in range(3) for at in range(2)]
    assert (count(videos), count(videos, group="none")) == (6, 12)
    assert count([f"{label}/images/{at}.png" for label in "ab" for at in range(3)]) == 6
    assert count([f"{part}/a/{video}/0.png" for part in ("train", "test") for video in range(3)]) == 6
    assert count([f"{part}/a/{video}/{part}.png" for part in ("train", "test") for video in range(3)]) == 3
    sites = write_tree(
        tmp_path / "sites", [f"{label}/{site}/{at}.png" for label in "ab" for site in "xy" for at in range(4)]
    )
    with pytest.raises(InputError, match=r"too few groups .*--group-column none"):
        make_split(open_samples(sites), 0)


@pytest.mark.parametrize(
    ("ids", "groups"), [(["P1", "p1 ", "P2", ""], 3), (["X"] * 4, 4), (["anonymous"] * 3 + ["P"], 4)]
)
def test_dicom_headers_name_patients_unless_anonymised(tmp_path, ids, groups):
    (tmp_path / "a").mkdir()
    for at, patient in enumerate(ids):
        pixels = np.asarray(picture(120, np.random.default_rng(at)).convert("L"))
        write_dicom(tmp_path / f"a/{at}.dcm", pixels, PatientID=patient)
    assert len(set(open_samples(tmp_path).groups)) == groups


def test_a_shared_store_outlives_deletion_and_a_torn_write(tmp_path):
    def records(keys):
        made.extend(keys)
        return [bytes([key]) * 9 for key in keys]

    path, made = tmp_path / "pixels", []
    first, second, third = (SharedStore(path) for _ in range(3))
    first.fill([1, 2], records)
    path.write_bytes(path.read_bytes()[:-3])
    second.fill([2, 1], records)
    assert made == [1, 2, 2]
    path.unlink()
    third.fill([7], records)
    assert second.read(1) == b"\1" * 9
    second.fill([3], records)
    assert [second.read(key)[0] for key in (1, 2, 3)] == [1, 2, 3] and third.read(7) == b"\7" * 9


def test_real_sets_have_their_known_copies_and_no_others(real_data):
    assert len(set(open_samples(real_data / "path").groups)) == 1995
    assert make_split(open_samples(real_data / "breast"), 0).repeats > 20
