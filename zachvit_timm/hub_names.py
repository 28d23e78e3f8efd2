"""Names that stand for the Hub. Only a prefix makes one, so that a mistyped path is never sent anywhere."""

import re

PREFIX = "hf-hub:"


def hub_id(name: str) -> str | None:
    """`OWNER/NAME` of `hf-hub:OWNER/NAME`."""
    return name[len(PREFIX) :] if name.startswith((PREFIX, "hf_hub:")) else None


def hub_hint(name: str) -> str:
    """A sentence for the message about a path that does not exist, if it has the shape of a Hub id."""
    return f" For the Hub, write {PREFIX}{name}." if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) else ""
