"""Where a row's model card is."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import timm

from ..errors import blame
from ..hub_names import hub_id
from ..storage import check_format, read_json
from .grouping import Setting

CARDS = "cards.json"
FORMAT_VERSION = 1
Links = dict[str, dict[str, str]]  # by kind of start, then by a pattern of model names
_KINDS = "pretrained", "any"
_HUB = "https://huggingface.co"


def read_links(folders: Sequence[Path]) -> Links:
    """From the cards.json that a leaderboard's owner may keep beside its records."""
    links: Links = {}
    for path in (path for folder in folders for path in sorted(folder.rglob(CARDS))):
        stored = check_format(read_json(path), FORMAT_VERSION, path)
        with blame(path, "is damaged"):
            for kind in filter(stored.get, _KINDS):
                links[kind] = links.get(kind, {}) | {name: str(link) for name, link in stored[kind].items()}
    return links


def card_link(setting: Setting, links: Links) -> str | None:
    """The card of the row's published model, or else of the weights that it started from."""
    model, pretrained = (setting.first["settings"][name] for name in ("model", "pretrained"))
    found = [run["bench"].get("card") for _, run in sorted(setting.runs.items())]
    for kind in _KINDS if pretrained else _KINDS[1:]:
        found += [link for pattern, link in links.get(kind, {}).items() if fnmatch.fnmatchcase(model, pattern)]
    if pretrained:
        weights = timm.get_pretrained_cfg(model) if timm.is_model_pretrained(model) else None
        repo = hub_id(model) or (weights and weights.hf_hub_id)
        found.append(repo and f"{_HUB}/{repo.partition('@')[0]}")
    # A web address or a relative path: any other scheme could run code in the page.
    safe = (str(link) for link in found if link and re.fullmatch(r"https?://.+|[^:]+", str(link)))
    return next((quote(link, safe=":/#?=%") for link in safe), None)
