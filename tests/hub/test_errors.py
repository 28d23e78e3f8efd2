"""One message for each way in which the Hub refuses, whichever command asked."""

import types

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from zachvit_timm.artifacts.model_folder import create_model, load_model
from zachvit_timm.data.opening import list_rows
from zachvit_timm.errors import InputError
from zachvit_timm.hub.upload import upload

READERS = {
    "model": lambda: load_model("hf-hub:me/refused"),
    "timm": lambda: create_model("test_vit.r160_in1k", pretrained=True),
    "data": lambda: list_rows("hf-hub:me/refused"),
}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(_http, "time", types.SimpleNamespace(**vars(_http.time) | {"sleep": lambda _: None}))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("refusal", "token", "message"),
    [
        ((404, "RepoNotFound"), True, "does not exist, or it is private and the token may not read it"),
        ((401, "RepoNotFound"), False, "does not exist, or it is private and there is no Hugging Face token"),
        ((403, "GatedRepo"), True, "it is gated. Ask for access"),
        ((401, "GatedRepo"), False, "it is gated, and there is no Hugging Face token"),
        ((429, ""), True, "rate limit"),
        ("drop", True, "connection to the Hub failed"),
    ],
)
def test_reading(hub, monkeypatch, reader, refusal, token, message):
    hub.refusal = refusal
    if not token:
        monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match=message) as caught:
        READERS[reader]()
    assert str(caught.value).startswith(("hf-hub:me/refused: ", "test_vit")) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused the token"), (403, "may not write there"), (429, "rate limit")]
)
def test_writing(hub, status, message):
    hub.refusal = status, ""
    with pytest.raises(InputError, match=f"me/a: cannot be published: .*{message}"):
        upload("me/a", {"a": b"a"}, public=False)


@pytest.mark.parametrize("ask", [*READERS.values(), lambda: upload("me/a", {"a": b"a"}, public=False)])
def test_offline(hub, monkeypatch, ask):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE is set"):
        ask()
    assert not hub.received and not hub.fetched
