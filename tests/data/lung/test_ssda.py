import itertools
import json

import datasets
import numpy as np
import pytest
import timm
import torch
from helpers import speckle, write_cohort, write_dicom
from hypothesis import given
from hypothesis import strategies as st

from zachvit_timm.data import SSDA, load_exams, prepare
from zachvit_timm.data.lung.layouts import Composer, reduce_clip, tile_shape
from zachvit_timm.data.samples import open_samples
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Layout


def rows(exams, transform, **options):
    mapped = exams.map(transform, batched=True, remove_columns=exams.column_names, **options)
    return [(row["patient"], row["label"], tuple(row["order"]), row["seed"], row["image"].tobytes()) for row in mapped]


@pytest.mark.parametrize(
    ("regime", "count"), [("VI", 4), ("SVI", 4), ("VIS", 1), ("0", 24), ("0_2", 48), ("ssda10", 264)]
)
@pytest.mark.parametrize("layout", ["tiles", "strides"])
def test_four_views_give_the_papers_counts(cohort, regime, count, layout):
    made = rows(load_exams(cohort).select([3]), SSDA(regime, layout))
    assert len(made) == len({row[2:4] for row in made}) == count
    assert len({row[4] for row in made}) >= 0.9 * count
    if regime == "0":
        assert {row[2] for row in made} == set(itertools.permutations(range(4)))


def test_same_rows_however_it_is_run_and_no_exam_outweighs_another(tmp_path):
    exams = load_exams(write_cohort(tmp_path, views=(1, 3, 7, 2, 5)))
    expected = rows(exams, SSDA("0_2"))
    assert [sum(row[0] == patient for row in expected) for patient in exams["patient"]] == [48] * 5
    assert rows(exams, SSDA("0_2"), batch_size=2, num_proc=2) == expected
    assert rows(exams.to_iterable_dataset(), SSDA("0_2"), batch_size=3) == expected
    assert len(rows(exams.select([0, 1]), SSDA("0", balance=False))) == 1 + 6


def test_the_cache_follows_settings_and_clips(tmp_path):
    manifest = write_cohort(tmp_path, views=(2,))

    def mapped(transform):
        exams = load_exams(manifest)
        return exams.map(transform, batched=True, remove_columns=exams.column_names)

    first = mapped(SSDA("VIS"))
    assert isinstance(first.features["image"], datasets.Image) and first.features["label"].names == ["abnormal"]
    assert mapped(SSDA("VIS"))._fingerprint == first._fingerprint != mapped(SSDA("VIS", floor=93))._fingerprint
    write_dicom(tmp_path / "0_0.dcm", speckle(99, 5))
    assert mapped(SSDA("VIS"))._fingerprint != first._fingerprint


@given(st.integers(1, 20), st.integers(0, 3), st.randoms())
def test_tiles_make_zachvit_invariant_to_view_order(count, seed, random):
    views = [speckle(at, random.randint(1, 24), tile_shape(224, count), 250) for at in range(count)]
    shuffled = random.sample(views, count)
    images = [Composer(each, Layout()).image(range(count), seed) for each in (views, shuffled)]
    with torch.no_grad():
        logits = timm.create_model("zachvit").eval()(
            torch.from_numpy(np.stack(images))[:, None].expand(-1, 3, -1, -1) / 255
        )
    torch.testing.assert_close(logits[0], logits[1], atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["tiles", "strides"])
def test_the_image_does_not_show_clip_length(tmp_path, kind):
    layout, images = Layout(kind, "full"), []
    for frames in (1, 7, 300):
        view = reduce_clip(write_dicom(tmp_path / "a", np.full((frames, 48, 64), 100, np.uint8)), "full", layout, 1)
        images.append(Composer([view.frames], layout).image([0]))
    assert np.array_equal(images[0], images[1]) and np.array_equal(images[0], images[2])


def test_strides_equal_the_full_size_image_averaged_down(tmp_path):
    layout = Layout("strides", (8, 0, 40, 112), floor=93)
    clips = [speckle(at, 28, (120, 64), 200) for at in range(4)]
    views = [reduce_clip(write_dicom(tmp_path / "a", clip), layout.roi, layout, 4).frames for clip in clips]
    full = np.vstack([np.hstack(clips[at][:, :112, 8:40]) for at in (2, 0, 3, 1)])
    expected = np.where(full < 93, 0, full).reshape(224, 2, 224, 4).mean((1, 3))
    assert np.abs(Composer(views, layout).image((2, 0, 3, 1)) - expected).max() <= 2


def test_prepare_stores_the_transforms_rows_and_replaces_nothing_unasked(cohort, tmp_path):
    out = tmp_path / "prepared"
    assert prepare(cohort, out, "0")["images"] == 16 * 24
    stored = datasets.Dataset.from_parquet(str(out / "images.parquet"))
    assert [row["image"].tobytes() for row in stored] == [row[4] for row in rows(load_exams(cohort), SSDA("0"))]
    assert open_samples(out).fingerprint == open_samples(cohort).fingerprint
    with pytest.raises(InputError, match="--overwrite"):
        prepare(cohort, out)
    (out / "contact_sheet_mine.jpg").touch()
    (out / "contact_sheet_9.jpg").touch()
    prepare(cohort, out, overwrite=True)
    assert sorted(p.name for p in out.iterdir()) == [
        "contact_sheet.jpg",
        "contact_sheet_9.jpg",
        "contact_sheet_mine.jpg",
        "exams.parquet",
        "images.parquet",
        "prepared.json",
    ]
    (out / "prepared.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="format version 3"):
        open_samples(out)


def test_prepare_removes_its_own_old_sheets_and_nobodys_checkpoints(cohort, tmp_path):
    (tmp_path / "many").mkdir()
    prepare(write_cohort(tmp_path / "many", (1,) * 25), tmp_path / "out", size=64)
    assert (tmp_path / "out/contact_sheet_2.jpg").exists()
    prepare(cohort, tmp_path / "out", size=64, overwrite=True)
    assert not (tmp_path / "out/contact_sheet_2.jpg").exists()
    (checkpoint := tmp_path / "run/.unfinished/a.safetensors").parent.mkdir(parents=True)
    checkpoint.touch()
    with pytest.raises(InputError, match="another command's unfinished work"):
        prepare(cohort, tmp_path / "run", overwrite=True)
    assert checkpoint.exists()


def test_a_damaged_clip_leaves_nothing_behind(tmp_path):
    manifest = write_cohort(tmp_path, views=(1, 1))
    (tmp_path / "1_0.dcm").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"1_0\.dcm"):
        prepare(manifest, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("regime", ["2", "0_2_2", "0_", "ssda11", "random"])
def test_unknown_regimes(regime):
    with pytest.raises(InputError, match=regime):
        SSDA(regime)
