"""The only code that sends anything to the Hub, and what it reads there first."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from ..errors import InputError, blame
from ..hub_errors import NO_TOKEN, blame_hub


def check_repo_id(repo_id: str) -> None:
    with blame(repo_id, "is not a Hub id"):
        validate_repo_id(repo_id)
    if "/" not in repo_id:
        raise InputError(f"{repo_id}: a Hub id has the form NAMESPACE/NAME.")


def check_access(repo_id: str) -> None:
    """What can be known without a request."""
    check_repo_id(repo_id)
    if not get_token():
        raise InputError(f"{repo_id}: cannot be published: {NO_TOKEN}.")


def _prepare_repo(api: HfApi, repo_id: str, public: bool) -> None:
    try:
        api.create_repo(repo_id, private=not public)
        return
    except HfHubHTTPError as error:
        if error.response.status_code not in (403, 409):  # it exists, or may: 403 can still allow writing
            raise
    private = api.model_info(repo_id).private
    if not private and not public:
        raise InputError(f"{repo_id}: exists and is public. Pass --public to publish there.")
    if private and public:
        logging.getLogger(__name__).warning("%s exists and stays private; its settings page can change that.", repo_id)


def download(repo_id: str, names: Iterable[str]) -> tuple[dict[str, bytes], str | None]:
    """Those of the files that the repository has, and their commit. Never from a cache, which could be behind."""
    files, commit = {}, None
    with tempfile.TemporaryDirectory() as scratch, blame_hub(repo_id, "cannot be read before it is added to"):
        for name in names:
            with contextlib.suppress(RemoteEntryNotFoundError, RepositoryNotFoundError):
                path = Path(hf_hub_download(repo_id, name, revision=commit, cache_dir=scratch))
                files[name], commit = path.read_bytes(), path.parent.name
    return files, commit


def upload(repo_id: str, files: Mapping[str, bytes], public: bool, after: str | None = None) -> str:
    """Make one commit of exactly these files, and return the repository's address.

    With `after`, the Hub refuses it unless that commit is still the last.
    """
    check_access(repo_id)
    api = HfApi()
    with blame_hub(repo_id, "cannot be published", writing=True):
        _prepare_repo(api, repo_id, public)
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        try:
            api.create_commit(repo_id, additions, commit_message="Upload with zachvit-timm", parent_commit=after)
        except HfHubHTTPError as error:
            if error.response.status_code == 412:
                raise InputError(f"{repo_id}: was changed during this push. Run the same command again.") from error
            raise
    return f"{api.endpoint}/{repo_id}"
