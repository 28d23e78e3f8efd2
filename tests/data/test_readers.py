import hashlib
import os
import shutil
import unicodedata
import zipfile

import datasets
import numpy as np
import pytest
import torch
from helpers import COLOURS, write_folders
from PIL import ImageOps

from zachvit_timm.data import store
from zachvit_timm.data.names import choose_positive
from zachvit_timm.data.opening import list_rows
from zachvit_timm.data.pixel_cache import PixelCache
from zachvit_timm.data.readers import medmnist
from zachvit_timm.data.samples import open_samples
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Preprocess


def contents(data, size=(3, 16, 16)):
    samples = open_samples(data)
    rows = np.arange(len(samples))
    pixels = [image.numpy().tobytes() for image in PixelCache()(samples, Preprocess(size), rows).take(rows)]
    return sorted(zip(samples.parts.tolist(), [samples.classes[k] for k in samples.labels], pixels, strict=True))


def as_datasets(folders):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["red", "blue", "green"]))
    splits = {}
    for split in ("train", "val", "test"):
        rows = [{"image": {"bytes": p.read_bytes()}, "label": p.parent.name} for p in folders.glob(f"{split}/*/*")]
        splits[split] = datasets.Dataset.from_list(rows, features)
    return datasets.DatasetDict(splits)


def write_npz(path, labels=(0, 1, 0, 1), save=np.savez_compressed):
    images = np.random.default_rng(0).integers(256, size=(4, 16, 16), dtype=np.uint8)
    parts = {"images": images, "labels": np.reshape(labels, (4, -1))}
    save(
        path,
        **{f"{split}_{name}": value for split in ("train", "val", "test") for name, value in parts.items()},
    )
    return images


def test_untidy_folders_equal_tidy_ones(folders, tmp_path):
    for old, new in (("train", "Train"), ("val", "Val"), ("test", "TEST")):
        shutil.copytree(folders / old, tmp_path / new)
    for clutter in (".DS_Store", "Train/red/Thumbs.db", "Train/red/._0.png", "README.md", "Val/labels.csv"):
        (tmp_path / clutter).write_bytes(b"\0")
    (tmp_path / "Train/red/0.png").rename(tmp_path / "Train/red/0.PNG")
    (tmp_path / "Train/red/more").mkdir()
    (tmp_path / "Train/red/1.png").rename(tmp_path / "Train/red/more/test_1")
    (tmp_path / "Val/red").rename(tmp_path / "Val/Red")
    assert contents(tmp_path) == contents(folders)


def test_accents_match_however_they_are_encoded(tmp_path):
    for split, form in (("train", "NFC"), ("test", "NFD")):
        write_folders(tmp_path, [(split, 2)], {unicodedata.normalize(form, "bénin"): (9, 9, 9), "10": 0, "2": 0})
    assert open_samples(tmp_path).classes == ("2", "10", "bénin")


def test_tables_equal_folders(folders, tmp_path):
    splits = as_datasets(folders)
    for name, split in splits.items():
        for shard in range(2):
            split.shard(2, shard).to_parquet(tmp_path / f"parquet/data/{name}-0000{shard}.parquet", batch_size=4)
    splits.save_to_disk(tmp_path / "saved")
    for data in (splits, splits.shuffle(0), tmp_path / "parquet", tmp_path / "saved"):
        assert contents(data) == contents(folders)
    assert open_samples(splits).classes == ("red", "blue", "green")


def test_pixels_past_the_memory_limit_go_to_disk_unchanged(folders, monkeypatch):
    expected = contents(folders)
    monkeypatch.setattr(store, "IN_MEMORY", 5000)
    assert contents(folders) == expected


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_rows_are_read_singly(tmp_path, save):
    images = write_npz(tmp_path / "breastmnist.npz", save=save)
    source = open_samples(tmp_path / "breastmnist.npz")
    assert source.classes == ("malignant", "normal, benign")
    assert np.array_equal(list(source.listing.read(np.array([1, 3, 10]))), images[[1, 3, 2]])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root: (root / "train/red/3.png").write_bytes((root / "train/red/3.png").read_bytes()[:200]),
            r"red/3\.png: .*truncated",
        ),
        (lambda root: (root / "train/red/scan.heic").write_bytes(b"x"), r"scan\.heic: cannot be read"),
        (lambda root: (root / "train/loose.png").touch(), r"loose\.png: is not inside a class folder"),
        (lambda root: shutil.copytree(root / "val", root / "holdout"), "'holdout' stands beside split folders"),
        (lambda root: shutil.copytree(root / "val", root / "validation"), "name the same split"),
        (lambda root: (root / "train/empty").mkdir(), "empty: this class has no images"),
    ],
)
def test_no_image_is_dropped_silently(folders, tmp_path, damage, message):
    damage(shutil.copytree(folders, tmp_path / "data"))
    with pytest.raises(InputError, match=message):
        contents(tmp_path / "data")


def test_unusable_archives_and_tables_are_refused(tmp_path, folders):
    write_npz(tmp_path / "multi.npz", np.eye(4))
    write_npz(tmp_path / "pickled.npz", np.array([0, 1, 0, None]))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "multi.npz").read_bytes()[:500])
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    for name, message in [
        ("multi.npz", "multi-label"),
        ("pickled.npz", "pickle"),
        ("cut.npz", "cannot"),
        ("cut.parquet", "cannot"),
    ]:
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            open_samples(tmp_path / name)
    shared = as_datasets(folders).map(lambda _: {"patient": "p1"})
    with pytest.raises(InputError, match="patient 'p1' is in both"):
        open_samples(shared)
    with pytest.raises(InputError, match="no such file"):
        open_samples(tmp_path / "missing")


def test_medmnist_is_downloaded_once_and_checked(tmp_path, monkeypatch, hub):
    write_npz(tmp_path / "served.npz")
    served = (tmp_path / "served.npz").read_bytes()
    monkeypatch.setitem(medmnist.catalogue()["pneumoniamnist"]["md5"], "224", hashlib.md5(served).hexdigest())
    monkeypatch.setenv("ZACHVIT_CACHE", str(tmp_path / "cache"))
    hub.repos["med/mnist"] = {"files": {"pneumoniamnist_224.npz": served, "pneumoniamnist_64.npz": b"wrong"}}
    assert open_samples("PneumoniaMNIST").classes == ("normal", "pneumonia")
    for size, cause in ((64, "checksum"), (128, "404")):
        with pytest.raises(
            InputError, match=rf"{cause}.*Get {hub.url}/.* save it as .*cache/pneumoniamnist_{size}\.npz"
        ):
            open_samples(f"pneumoniamnist_{size}")
    hub.reset()
    assert [path.name for path in (tmp_path / "cache").glob("[!.]*")] == ["pneumoniamnist_224.npz"]
    assert len(open_samples("pneumoniamnist").ids) == 12


def test_only_a_prefixed_name_goes_to_the_hub(folders, monkeypatch, hub):
    served = {("owner/cells",): as_datasets(folders), ("owner/cells", "small"): as_datasets(folders)["val"]}
    with pytest.raises(InputError, match=r"no such file.*write hf-hub:id_4471/scans"):
        open_samples("id_4471/scans")
    assert not hub.received
    monkeypatch.setattr(datasets, "load_dataset", lambda *names: served[names])
    assert contents("hf-hub:owner/cells") == contents(folders)
    assert len(open_samples("hf-hub:owner/cells/small")) == 12


def test_a_transform_is_applied_unless_it_is_random_or_standardises(folders):
    def keys(change):
        return open_samples(
            plain.with_transform(lambda rows: rows | {"image": list(map(change, rows["image"]))})
        ).keys.tolist()

    plain = as_datasets(folders)["val"]
    stored, flipped = keys(lambda image: image), keys(ImageOps.flip)
    assert stored == open_samples(plain).keys.tolist() and not set(stored) & set(flipped)
    assert keys(lambda image: torch.tensor(np.array(image)).permute(2, 0, 1).flip(1)) == flipped
    assert keys(lambda image: torch.rand(3, 8, 8)) == keys(lambda image: np.float32(image) - 128) == stored


def test_splits_below_classes_and_zipped_folders(folders, tmp_path):
    for path in folders.glob("*/*"):
        shutil.copytree(path, tmp_path / "turned" / path.name / path.parent.name)
    with zipfile.ZipFile(tmp_path / "data.ZIP", "w") as archive:
        archive.writestr("__MACOSX/study/._0.png", b"")
        for path in folders.glob("*/*/*"):
            archive.write(path, f"study/{path.relative_to(folders)}")
    assert contents(tmp_path / "turned") == contents(tmp_path / "data.ZIP") == contents(folders)
    shutil.copy(folders / "val/red/0.png", tmp_path / "turned/red/loose.png")
    with pytest.raises(InputError, match=r"loose\.png: is not inside a split folder"):
        open_samples(tmp_path / "turned")


def test_a_split_column_wins_over_the_hubs_default_name(folders, tmp_path):
    table = as_datasets(folders)["val"].add_column("Split", ["train", "EVAL", "test"] * 4)
    table.to_parquet(tmp_path / "a/train-00000.parquet")
    assert open_samples(tmp_path / "a").parts.tolist() == ["train", "validation", "test"] * 4
    table.to_parquet(tmp_path / "b/test.parquet")
    with pytest.raises(InputError, match="named as the test split, but its split column says 'train'"):
        open_samples(tmp_path / "b")


def test_a_split_without_labels_is_set_aside(folders, tmp_path):
    splits = as_datasets(folders)
    splits["test"] = splits["test"].map(lambda _: {"label": -1})
    images = np.random.default_rng(0).integers(256, size=(8, 16, 16), dtype=np.uint8)
    np.savez(
        tmp_path / "a.npz",
        train_images=images[:5],
        train_labels=[-1, 1, 1, -1, 1],
        test_images=images[5:],
        test_labels=[-1] * 3,
    )
    hidden, signed = open_samples(splits), open_samples(tmp_path / "a.npz")
    assert (set(hidden.parts), hidden.left_out) == ({"train", "validation"}, {"no label": 15})
    assert (signed.classes, signed.left_out) == (("1", "-1"), {"no label": 3})


def test_any_folder_name_is_a_class(tmp_path):
    write_folders(
        tmp_path, [("", 2)], dict.fromkeys([os.fsdecode(b"b\xe9nin"), os.fsdecode(b"b\xe8nin"), "NA", "肺炎"], 99)
    )
    assert set(open_samples(tmp_path).classes) == {"b\\xe9nin", "b\\xe8nin", "NA", "肺炎"}


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("malignant", "normal_or_benign"), "malignant"),
        (("covid", "non-covid"), "covid"),
        (("cancer-free", "recurrence"), "recurrence"),
        (("0", "1"), "1"),
        (("melanoma", "nevus"), None),
        (("grade 1", "grade 2"), None),
        (("benign", "normal"), None),
        (tuple(COLOURS), None),
    ],
)
def test_a_positive_class_is_evident_or_none(classes, expected):
    assert choose_positive(classes) == choose_positive(classes[::-1]) == expected
    assert choose_positive(("a", "b"), "A") == "a"


def test_real_sets(real_data):
    for name, counts in (
        ("blood", (5600, 800, 1600)),
        ("breast", (546, 78, 156)),
        ("medmnist/retinamnist.npz", (1080, 120, 400)),
    ):
        parts = list(list_rows(real_data / name).cells["split"])
        assert tuple(map(parts.count, ("train", "validation", "test"))) == counts
    for name in ("breastmnist", "retinamnist"):
        assert medmnist._matches(real_data / f"medmnist/{name}.npz", medmnist.catalogue()[name]["md5"]["28"])
