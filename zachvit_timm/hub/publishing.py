"""What is published of a run: a fixed list of files, without predictions, ids, paths or images."""

import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..artifacts.licences import combined, flattened, identifier
from ..artifacts.model_folder import CONFIG, WEIGHTS, load_model, set_licences
from ..artifacts.record import RECORD, current_record
from ..errors import InputError, blame
from ..scoring.predictions import read_predictions
from ..specs import override
from ..storage import read_json
from .card import DataCredit, model_card, stated_licences
from .standalone import AUTO_MAP, MODULE, has_standalone_code, standalone_code
from .upload import check_access, check_repo_id, upload

_PLOTS = "report.png"


@dataclass(frozen=True)
class Published:
    files: dict[str, bytes]
    url: str | None  # None after a dry run


def _plots(run: Path, record: dict[str, Any]) -> bytes:
    """A sweep's runs have none until they are published."""
    if (run / _PLOTS).exists():
        return (run / _PLOTS).read_bytes()
    from ..scoring.figures import save_overview

    with tempfile.TemporaryDirectory() as scratch:
        save_overview(path := Path(scratch, _PLOTS), record["history"], read_predictions(run))
        return path.read_bytes()


def push(
    run: str | Path,
    repo_id: str,
    public: bool = False,
    dry_run: bool = False,
    data_name: str | None = None,
    data_credit: str | None = None,
    licence: str | None = None,
) -> Published:
    """Publish a run folder's weights, config, card and plots. A new repository is private unless `public`."""
    run = Path(run)
    (check_repo_id if dry_run else check_access)(repo_id)
    if not (run / RECORD).is_file():
        raise InputError(f"{run}: is not a finished run: it has no {RECORD}.")
    record, config = (
        cast(dict[str, Any], current_record(read_json(run / RECORD), run / RECORD)),
        read_json(run / CONFIG),
    )
    load_model(run)  # damaged weights must not be published
    with blame(run, "is not a whole run folder"):
        known = {field: text for field, text in record["data"]["credit"].items() if field != "licence"}
        credit = override(DataCredit(**known), name=data_name, credit=data_credit, licence=licence)
        licences = flattened(stated_licences(record, credit))
        set_licences(config, licences)
        files = {WEIGHTS: (run / WEIGHTS).read_bytes(), _PLOTS: _plots(run, record)}
        files["README.md"] = model_card(record, config, repo_id, credit).encode()
    if licence and combined(licences) != identifier(licence):
        logging.getLogger(__name__).warning(
            "The card's licence is %s, since the weights are bound by %s.", combined(licences), ", ".join(licences)
        )
    if has_standalone_code(config["architecture"]):
        config["auto_map"] = AUTO_MAP
        files[f"{MODULE}.py"] = standalone_code(config["architecture"]).encode()
    files[CONFIG] = json.dumps(config, indent=2).encode()
    return Published(files, None if dry_run else upload(repo_id, files, public))
