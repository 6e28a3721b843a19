"""Homes of format 1. Their manifests are upgraded as they are read, so that a read-only home opens too."""

from pathlib import Path
from typing import Any

import yaml

from fingerprint_dag.atomic import replace_text

_MODELS = ["logistic", "forest", "boosting", "lstm", "transformer"]
# Each table, and the stages whose pieces held it.
_TABLES = {
    **{name: [name] for name in ("trajectories", "segments", "sub_window_features", "segment_features", "labels")},
    **{name: [name] for name in ("quality", "drivers", "cross_site", "validation")},
    **dict.fromkeys(("events", "following_episodes", "lane_changes"), ("observations",)),
    **dict.fromkeys(("predictions", "metrics", "early_calls"), _MODELS),
}
_OTHER_ASSETS = {name: [name] for name in (*_MODELS, "observations", "report", "champion")}
_OTHER_ASSETS |= {"driver_reference": ["reference"], "driver_profiler": ["profiler"]}


def upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    by_stage = stored["pieces"]
    pieces = {
        asset: [name for stage in stages for name in by_stage[stage]]
        for asset, stages in (_TABLES | _OTHER_ASSETS).items()
        if all(stage in by_stage for stage in stages)
    }
    return {"publications": [{"plan": stored["plan"], "pieces": pieces, "tables": list(_TABLES), "complete": False}]}


def upgrade_files(root: Path) -> None:
    (root / "manifest.previous.json").unlink(missing_ok=True)
    # Dagster's own event log reads the same files as the class that was named here.
    if (config := root / "dagster" / "dagster.yaml").exists():
        settings = yaml.safe_load(config.read_bytes())
        if settings.get("event_log_storage", {}).get("class") == "KeptEventLog":
            del settings["event_log_storage"]
            replace_text(config, yaml.safe_dump(settings, sort_keys=False))
