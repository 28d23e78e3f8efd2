"""MedMNIST downloads over a connection that breaks."""

import hashlib
import http.server
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from zachvit_timm.data.readers import medmnist
from zachvit_timm.errors import InputError

CONTENT = bytes(range(250)) * 4


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.starts.append(asked := int(self.headers.get("Range", "bytes=0-")[6:-1]))
        start = asked if server.ranges else 0
        time.sleep(server.delay)
        self.send_response(416 if start >= len(CONTENT) else 206 if start else 200)
        self.send_header("Content-Length", str(len(CONTENT[start:])))
        self.end_headers()
        self.wfile.write(CONTENT[start:][: next(server.cuts, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Each answer breaks off after the next of `cuts` bytes."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.starts, server.cuts, server.ranges, server.delay = [], iter(()), True, 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ZACHVIT_MEDMNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("ZACHVIT_CACHE", str(tmp_path))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setitem(medmnist.catalogue()["bloodmnist"]["md5"], "28", hashlib.md5(CONTENT).hexdigest())
        yield server
        server.shutdown()


def fetch(*_):
    return medmnist.fetch("bloodmnist", "28").read_bytes()


def test_a_broken_download_goes_on_in_the_same_call_or_the_next(server, tmp_path):
    server.cuts = iter([300, 200, 0])
    with pytest.raises(InputError, match=r"after 500 of 1,000 bytes\). Repeat the command"):
        fetch()
    assert fetch() == CONTENT and server.starts == [0, 300, 500, 500]
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["bloodmnist.npz"]


def test_a_server_without_ranges_starts_again_but_not_for_ever(server):
    server.ranges, server.cuts = False, iter([300, 300])
    with pytest.raises(InputError, match="after 300 of 1,000 bytes"):
        fetch()
    assert fetch() == CONTENT and len(server.starts) == 3


def test_what_an_earlier_call_left_is_checked(server, tmp_path):
    (tmp_path / "bloodmnist.npz.part").write_bytes(b"another file")
    with pytest.raises(InputError, match="wrong checksum"):
        fetch()
    assert not list(tmp_path.glob("[!.]*"))
    (tmp_path / "bloodmnist.npz.part").write_bytes(CONTENT)
    assert fetch() == CONTENT and server.starts == [12, 1000]


def test_of_several_callers_one_downloads(server):
    server.delay = 0.2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fetch, range(3))) == [CONTENT] * 3
    assert server.starts == [0]
