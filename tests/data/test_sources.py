import hashlib
import shutil
import unicodedata

import datasets
import numpy as np
import pytest
from helpers import COLOURS, write_folders

from zachvit_timm.data import store
from zachvit_timm.data.names import choose_positive
from zachvit_timm.data.opening import open_source
from zachvit_timm.data.pixels import decoder
from zachvit_timm.data.readers import medmnist
from zachvit_timm.errors import InputError
from zachvit_timm.specs import Preprocess


def contents(data, size=(3, 16, 16)):
    source = open_source(data)
    decoded, rows = decoder(source, Preprocess(size)), np.arange(len(source.ids))
    decoded.load(rows)
    pixels = [image.numpy().tobytes() for image in decoded.take(rows)]
    return sorted(zip(source.parts.tolist(), [source.classes[k] for k in source.labels], pixels, strict=True))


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
    assert open_source(tmp_path).classes == ("2", "10", "bénin")


def test_tables_equal_folders(folders, tmp_path):
    splits = as_datasets(folders)
    for name, split in splits.items():
        for shard in range(2):
            split.shard(2, shard).to_parquet(tmp_path / f"parquet/data/{name}-0000{shard}.parquet", batch_size=4)
    splits.save_to_disk(tmp_path / "saved")
    for data in (splits, splits.shuffle(0), tmp_path / "parquet", tmp_path / "saved"):
        assert contents(data) == contents(folders)
    assert open_source(splits).classes == ("red", "blue", "green")


def test_pixels_past_the_memory_limit_go_to_disk_unchanged(folders, monkeypatch):
    expected = contents(folders)
    monkeypatch.setattr(store, "IN_MEMORY", 5000)
    assert contents(folders) == expected


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_rows_are_read_singly(tmp_path, save):
    images = write_npz(tmp_path / "breastmnist.npz", save=save)
    source = open_source(tmp_path / "breastmnist.npz")
    assert source.classes == ("malignant", "normal, benign")
    assert np.array_equal(list(source.read(np.array([1, 3, 10]))), images[[1, 3, 2]])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root: (root / "train/red/3.png").write_bytes((root / "train/red/3.png").read_bytes()[:200]),
            r"red/3\.png: .*truncated",
        ),
        (lambda root: (root / "train/red/scan.heic").write_bytes(b"x"), r"scan\.heic: cannot be read"),
        (lambda root: (root / "train/loose.png").touch(), r"loose\.png: is not inside a class folder"),
        (lambda root: (root / "holdout").mkdir(), "'holdout' stands beside split folders"),
        (lambda root: (root / "validation").mkdir(), "name the same split"),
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
            open_source(tmp_path / name)
    shared = as_datasets(folders).map(lambda _: {"patient": "p1"})
    with pytest.raises(InputError, match="patient 'p1' is in both"):
        open_source(shared)
    with pytest.raises(InputError, match="no such file"):
        open_source(tmp_path / "missing")


def test_medmnist_is_downloaded_once_and_checked(tmp_path, monkeypatch, hub):
    write_npz(tmp_path / "served.npz")
    served = (tmp_path / "served.npz").read_bytes()
    monkeypatch.setitem(medmnist.catalogue()["pneumoniamnist"]["md5"], "224", hashlib.md5(served).hexdigest())
    monkeypatch.setenv("ZACHVIT_CACHE", str(tmp_path / "cache"))
    hub.repos["med/mnist"] = {"files": {"pneumoniamnist_224.npz": served, "pneumoniamnist_64.npz": b"wrong"}}
    assert open_source("PneumoniaMNIST").classes == ("normal", "pneumonia")
    for size, cause in ((64, "checksum"), (128, "404")):
        with pytest.raises(
            InputError, match=rf"{cause}.*Get {hub.url}/.* save it as .*cache/pneumoniamnist_{size}\.npz"
        ):
            open_source(f"pneumoniamnist_{size}")
    hub.reset()
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["pneumoniamnist_224.npz"]
    assert len(open_source("pneumoniamnist").ids) == 12


def test_a_hub_id_goes_to_datasets(folders, monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", {"owner/cells": as_datasets(folders)}.__getitem__)
    assert contents("owner/cells") == contents(folders)


def test_the_positive_class_is_the_finding():
    pairs = [
        ("malignant", "normal_or_benign"),
        ("abnormal", "normal"),
        ("covid", "non-covid"),
        ("0", "1"),
        ("a", "b"),
    ]
    assert [choose_positive(pair) for pair in pairs] == ["malignant", "abnormal", "covid", "1", "b"]
    assert choose_positive(("a", "b"), "A") == "a" and choose_positive(list(COLOURS)) is None


def test_real_sets(real_data):
    for name, counts in (
        ("blood", (5600, 800, 1600)),
        ("breast", (546, 78, 156)),
        ("medmnist/retinamnist.npz", (1080, 120, 400)),
    ):
        parts = open_source(real_data / name).parts.tolist()
        assert tuple(map(parts.count, ("train", "validation", "test"))) == counts
    for name in ("breastmnist", "retinamnist"):
        assert medmnist._matches(real_data / f"medmnist/{name}.npz", medmnist.catalogue()[name]["md5"]["28"])
