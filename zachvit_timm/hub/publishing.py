"""What is published of a run or a sweep: a fixed list of files, without predictions, ids, paths or images."""

import json
import logging
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..artifacts.licences import combined, flattened, identifier
from ..artifacts.model_folder import CONFIG, WEIGHTS, load_model, set_licences
from ..artifacts.record import RECORD, current_record
from ..bench.board import FILES, write_leaderboard
from ..bench.records import contests, read_records, run_key
from ..bench.tables import selected
from ..errors import InputError, blame
from ..specs import override
from ..storage import read_json
from .card import DataCredit, model_card, public_name, stated_licences
from .standalone import AUTO_MAP, MODULE, has_standalone_code, standalone_code
from .upload import check_access, check_repo_id, upload


@dataclass(frozen=True)
class Published:
    files: dict[str, bytes]
    url: str | None  # None after a dry run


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
        files = {name: (run / name).read_bytes() for name in (WEIGHTS, "report.png")}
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


def _slug(*texts: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", " ".join(texts).lower())[:88].strip("-_")


def push_sweep(runs: Sequence[Path], namespace: str, public: bool = False) -> list[str]:
    """Publish each entry's best run on validation, then the leaderboard of `runs`. Returns the addresses."""
    records, folders = [], {}
    for folder in runs:
        (record,) = read_records([folder])
        names = {role: public_name(record["settings"], role) for role in ("model", "teacher")}
        record["settings"] |= names | {"unlabelled": record["settings"]["unlabelled"] and "yes"}
        records.append(record)
        folders[run_key(record)] = folder
    urls, taken = [], set[str]()
    for contest in contests(records):
        for entry in contest.entries:
            setting = selected(contest)[entry]
            scores = setting.scores("validation", contest.metric)
            record = setting.runs[max(setting.runs, key=lambda seed: scores.get(seed, 0))]
            name = _slug(contest.dataset, entry.model, contest.protocol, entry.recipe, entry.start)
            taken.add(name := f"{name}-{run_key(record)[:6]}" if name in taken else name)
            data_name = None if record["data"]["credit"] else contest.dataset
            urls.append(str(push(folders[run_key(record)], f"{namespace}/{name}", public, data_name=data_name).url))
    with tempfile.TemporaryDirectory() as scratch:
        paths = write_leaderboard(records, Path(scratch))
        files = {"README.md" if path.name == FILES[0] else path.name: path.read_bytes() for path in paths}
    return [*urls, upload(f"{namespace}/zachvit-leaderboard", files, public)]
