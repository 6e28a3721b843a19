"""Keeps what Dagster shows of each asset in step with what `export` gives.

Dagster records an asset as soon as its step ends, and marks only the next one downstream as out of date. A home's
tables are replaced at the end of a run, and are out of date however far downstream they lie.
"""

from collections.abc import Collection, Iterator, Sequence

import dagster as dg

from fingerprint_dag.store.manifest import Manifest
from fingerprint_dag.store.pieces import digest

VERSION_PREFIX = "pieces-"
VERSION_TAG = "dagster/data_version"
OUTDATED_TAG = "fingerprint/outdated"
OUTDATED = "Out of date: a later run, on other inputs or settings, did not make it again. It can still be exported."
RESTORED = "Not made again: this is what the home holds."


def data_version(pieces: Sequence[str]) -> str:
    return VERSION_PREFIX + digest(pieces)


def reconcile(instance: dg.DagsterInstance, manifest: Manifest | None, assets: Collection[str]) -> None:
    """Where an asset's last materialization is not the published one, report that one again. No run may be active."""
    for key, entry in instance.get_latest_materialization_events([dg.AssetKey(name) for name in assets]).items():
        if not (entry and (last := entry.asset_materialization) and _version(last)):
            continue
        holder = manifest.holder(key.path[-1]) if manifest else None
        version = holder and data_version(holder.pieces[key.path[-1]])
        outdated = bool(manifest and holder and holder is not manifest.latest)
        if (_version(last), OUTDATED_TAG in (last.tags or {})) == (version, outdated):
            continue
        published: dict[str | None, dg.AssetMaterialization] = {}  # by partition
        for event in _history(instance, key) if holder else []:
            if OUTDATED_TAG not in (event.tags or {}) and _version(event) in (version, None):
                published.setdefault(event.partition, event)
            elif published:
                break
        for event in reversed(published.values()):
            instance.report_runless_asset_event(_again(event, outdated))
        if not published:
            instance.wipe_assets([key])


def _version(event: dg.AssetMaterialization) -> str | None:
    """None in the history of a home of format 1."""
    version = (event.tags or {}).get(VERSION_TAG, "")
    return version if version.startswith(VERSION_PREFIX) else None


def _history(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[dg.AssetMaterialization]:
    cursor, has_more = None, True
    while has_more:
        records, cursor, has_more = instance.fetch_materializations(key, limit=50, cursor=cursor)
        yield from filter(None, (record.asset_materialization for record in records))


def _again(event: dg.AssetMaterialization, outdated: bool) -> dg.AssetMaterialization:
    tags, metadata = dict(event.tags or {}), dict(event.metadata)
    if outdated:
        # Dagster takes an asset for out of date unless these tags show that it was made from its present inputs.
        tags = {name: value for name, value in tags.items() if not name.startswith("dagster/input_")}
        tags[OUTDATED_TAG], metadata["status"] = "true", dg.MetadataValue.text(OUTDATED)
    return dg.AssetMaterialization(event.asset_key, OUTDATED if outdated else RESTORED, metadata, event.partition, tags)
