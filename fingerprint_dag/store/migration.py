"""Homes of earlier formats. What they stored is upgraded as it is read, so that a read-only home opens too."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.schema import with_all_columns
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.store.pieces import Piece

_MODELS = ["logistic", "forest", "boosting", "lstm", "transformer"]
# Each table of format 1, and the stages whose pieces held it.
_TABLES = {
    **{name: [name] for name in ("trajectories", "segments", "sub_window_features", "segment_features", "labels")},
    **{name: [name] for name in ("quality", "drivers", "cross_site", "validation")},
    **dict.fromkeys(("events", "following_episodes", "lane_changes"), ("observations",)),
    **dict.fromkeys(("predictions", "metrics", "early_calls"), _MODELS),
}
_OTHER_ASSETS = {name: [name] for name in (*_MODELS, "observations", "report", "champion")}
_OTHER_ASSETS |= {"driver_reference": ["reference"], "driver_profiler": ["profiler"]}


def upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 published all of a run's assets together, and did not record what each depended on."""
    runs = stored.get("publications") or [_run_of_format_1(stored)]
    assets: dict[str, Any] = {}
    for number, run in reversed(list(enumerate(runs))):
        pieces: dict[str, Any] = {"source_files": []} | (run["pieces"] or dict.fromkeys(run["tables"], ()))
        # Format 1 had other defaults, and a run's own settings are no change.
        own = run["plan"]["settings"] if "publications" in stored and not run["plan"]["one_off"] else {}
        settings = {name: value for name, value in own.items() if name not in OperationSettings.model_fields}
        publication = {"plan": str(number), "key": {"code_version": "", "settings": settings}, "pieces": pieces}
        assets = {name: each for name, each in assets.items() if name not in pieces} | dict.fromkeys(
            pieces, publication
        )
    plans = {str(number): run["plan"] for number, run in enumerate(runs)}
    return {"assets": assets, "tables": runs[0]["tables"], "plans": plans}


def _run_of_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    by_stage = stored["pieces"]
    pieces = {
        asset: [name for stage in stages for name in by_stage[stage]]
        for asset, stages in (_TABLES | _OTHER_ASSETS).items()
        if all(stage in by_stage for stage in stages)
    }
    return {"plan": stored["plan"], "pieces": pieces, "tables": list(_TABLES)}


def upgraded_moments(moments: pl.DataFrame) -> pl.DataFrame:
    """Format 1 did not count the frames with a leader."""
    if "leader_frames" in moments:
        return moments
    return moments.with_columns(leader_frames=pl.max_horizontal("space_headway_frames", "time_headway_frames"))


def upgraded_named(windows: Piece, encode: Callable[[], pl.DataFrame]) -> Callable[[list[str]], pl.DataFrame]:
    """What reads columns of the named trips' windows. Format 2 kept none, so there they are encoded now."""
    return partial(windows.read, "named") if windows.has_table("named") else encode().select


def upgraded_drivers(drivers: pl.DataFrame) -> pl.DataFrame:
    """With the columns that a driver's page needs, and earlier formats lacked."""
    from fingerprint_dag.drivers.observation.events import EVENT_KINDS
    from fingerprint_dag.drivers.reference.traits import TRAIT_ERRORS, TRAIT_NAMES

    texts = dict.fromkeys(("driver", "unscored_reason", "score_basis", "score_signals"), pl.String)
    numbers = dict.fromkeys((*TRAIT_NAMES, *TRAIT_ERRORS, *(kind.rate for kind in EVENT_KINDS)), pl.Float64)
    return with_all_columns(drivers, pl.Schema(texts | numbers | {"main_lane": pl.Int16, "start_date": pl.Date}))


def upgrade_files(root: Path) -> None:
    """Those of format 1."""
    (root / "manifest.previous.json").unlink(missing_ok=True)
    # Dagster's own event log reads the same files as the class that was named here.
    if (config := root / "dagster" / "dagster.yaml").exists():
        settings = yaml.safe_load(config.read_bytes())
        if settings.get("event_log_storage", {}).get("class") == "KeptEventLog":
            del settings["event_log_storage"]
            replace_text(config, yaml.safe_dump(settings, sort_keys=False))
