import os
import tempfile
from pathlib import Path

from hub_stand_in import Hub

HUB = Hub()  # huggingface_hub reads its address on import
os.environ |= {"HF_ENDPOINT": HUB.url, "HF_TOKEN": "hf_stand_in", "HF_HOME": tempfile.mkdtemp(prefix="zachvit-hf-")}
os.environ |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
os.environ |= {"HF_HUB_OFFLINE": "0", "ZACHVIT_MEDMNIST_URL": f"{HUB.url}/med/mnist/resolve/main"}
os.environ |= {"HF_HUB_ETAG_TIMEOUT": "10", "HF_HUB_DOWNLOAD_TIMEOUT": "10"}  # the defaults, whatever the caller set
os.environ["ZACHVIT_CACHE"] = os.path.join(os.environ["HF_HOME"], "zachvit")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side
os.environ.setdefault("ZACHVIT_KERNELS", "always")  # so that no result depends on which tests came before
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "numba"))

import hypothesis
import pytest
from helpers import write_cohort, write_folders

from zachvit_timm.cli.main import main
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
    train(folders, out, model="zachvit", pretrained=False, epochs=12, image_size=32)
    return out


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def hub():
    HUB.reset()
    return HUB


@pytest.fixture
def zachvit(capsys):
    """Runs the command in this process, and returns its status, stdout and stderr."""
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capsys.readouterr())
