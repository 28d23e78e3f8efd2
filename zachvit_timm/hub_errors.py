"""Why the Hub refused a request, in the same words for models, data sets and uploads."""

import contextlib
from collections.abc import Iterator

from .errors import InputError, blame

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN"
NO_TOKEN = f"there is no Hugging Face token. {_LOG_IN}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """timm, datasets and the client each wrap the error that tells."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _unreadable(gated: bool) -> str:
    from huggingface_hub import get_token

    if gated:
        advice = "Ask for access on its page"
        return f"it is gated. {advice}" if get_token() else f"it is gated, and {NO_TOKEN}. {advice}"
    if get_token():
        return "it does not exist, or it is private and the token may not read it"
    return f"it does not exist, or it is private and {NO_TOKEN}"


def _refusal(error: BaseException, writing: bool) -> str | None:
    from huggingface_hub import errors, get_token

    if type(error).__name__ == "DatasetNotFoundError":  # datasets drops the client's error, and keeps only words
        return None if str(error).startswith("Revision") else _unreadable("is a gated dataset" in str(error))
    if not isinstance(error, errors.HfHubHTTPError):
        return None
    status, absent = error.response.status_code, isinstance(error, errors.RepositoryNotFoundError)
    if status == 429:
        return "the Hub's rate limit was reached. Wait a few minutes"
    if status == 401 and (writing or not absent):
        return f"the Hub refused the token. {_LOG_IN}" if get_token() else NO_TOKEN
    if writing and (status == 403 or absent):
        return "the token may not write there. Check the namespace, and that the token has the write role"
    if absent or status == 403:
        return _unreadable(isinstance(error, errors.GatedRepoError))
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such revision"
    return f"the Hub answered with error {status}. Try again later" if status >= 500 else None


def _no_answer(error: BaseException) -> str | None:
    from huggingface_hub import constants, errors

    # The client's versions use different HTTP libraries, which agree on this name.
    cut_off = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    if constants.HF_HUB_OFFLINE and isinstance(error, ConnectionError | errors.LocalEntryNotFoundError):
        return "HF_HUB_OFFLINE is set. Unset it to reach the Hub"
    if cut_off or isinstance(error, ConnectionError):
        return "the connection to the Hub failed. Check the network and try again"
    return None


@contextlib.contextmanager
def blame_hub(name: object, problem: str, writing: bool = False) -> Iterator[None]:
    """`blame`, for a block that may reach the Hub."""
    with blame(name, problem):
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            for link in _chain(error):
                if cause := _refusal(link, writing) or _no_answer(link):
                    raise InputError(f"{name}: {problem}: {cause}.") from error
            raise
