import os
import tempfile
from pathlib import Path

os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_XET": "1",
    "HF_HOME": tempfile.mkdtemp(prefix="zachvit-hf-"),
}
os.environ["ZACHVIT_CACHE"] = os.path.join(os.environ["HF_HOME"], "zachvit")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side

import hypothesis
import pytest
from helpers import write_cohort, write_folders

from zachvit_timm.engine import train

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ZACHVIT_TEST_DATA"):
        pytest.skip("set ZACHVIT_TEST_DATA to run the tests on real data")
    return Path(os.environ["ZACHVIT_TEST_DATA"])


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("folders"))


@pytest.fixture(scope="session")
def run(folders, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(folders, out, epochs=12, image_size=32)
    return out


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))
