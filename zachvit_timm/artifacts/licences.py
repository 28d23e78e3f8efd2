"""The licence of weights, from those of everything that went into them. Licences go by the Hub's identifiers."""

from collections.abc import Iterable, Mapping
from typing import Any

from timm import get_pretrained_cfg, is_model

UNKNOWN = "unknown"
UNSTATED = "unstated"  # of the user's own data, until `push --licence` states it
_OTHER = "other"
# Each asks at least what those before it ask.
_ASCENDING = (
    *("cc0-1.0", "unlicense", "mit", "bsd-2-clause", "bsd-3-clause", "apache-2.0"),
    *("cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-4.0"),
)
# These allow no other licence on what is made from them. Each can take in those up to the one named.
_SHARE_ALIKE = {"cc-by-sa-4.0": "cc-by-4.0", "cc-by-nc-sa-4.0": "cc-by-nc-4.0"}


def _covers(licence: str, other: str) -> bool:
    reach = _SHARE_ALIKE.get(licence, licence)
    return licence == other or (reach in _ASCENDING and other in _ASCENDING[: _ASCENDING.index(reach) + 1])


def identifier(licence: object) -> str:
    """`CC BY 4.0` is `cc-by-4.0`."""
    return "-".join(str(licence or UNKNOWN).lower().split())


def combined(licences: Iterable[str]) -> str:
    """The one of them that asks all that the others do; `other` if none is known to, and `unknown` if one is."""
    found = set(licences)
    if found & {UNKNOWN, UNSTATED}:
        return UNKNOWN
    return next((licence for licence in found if all(_covers(licence, other) for other in found)), _OTHER)


def data_licence(credit: Mapping[str, str]) -> str:
    return identifier(credit.get("licence") or UNSTATED)


def run_licences(record: Mapping[str, Any]) -> dict[str, list[str]]:
    """By role: data, model, teacher, unlabelled. Of an older run, only weights with a registered name can be traced."""
    if "licences" in record:
        return dict(record["licences"])
    settings, found = record["settings"], {"data": [data_licence(record["data"]["credit"])]}
    for role, used in (("model", settings["pretrained"]), ("teacher", settings["teacher"])):
        if used:
            named = not settings.get(f"{role}_weights") and is_model(settings[role])
            config = get_pretrained_cfg(settings[role]) if named else None
            found[role] = [identifier(config.license) if config else UNSTATED]
    return found


def flattened(licences: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({licence for own in licences.values() for licence in own}))
