"""The one file that says which pieces each asset has. Swapping it publishes an asset."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from fingerprint_dag.atomic import replace_text, replacing
from fingerprint_dag.errors import unless_damaged
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.migration import upgraded_manifest
from fingerprint_dag.store.plan import Plan, read_plan


class Key(BaseModel, frozen=True):
    """All that an asset's results depend on, beside the assets that it needs."""

    code_version: str
    settings: dict[str, Any]
    files: dict[str, str | None] = {}  # the digest of each that it reads beside the inputs
    also: str | None = None  # a digest of whatever else it declares


class Publication(BaseModel, frozen=True):
    plan: str  # the piece that holds it
    key: Key
    pieces: dict[str, list[str]]  # the asset's own, and those of every asset that it was made from
    time: datetime | None = None


class Manifest(BaseModel):
    assets: dict[str, Publication] = {}  # the newest last
    tables: list[str] = []  # the assets that can be exported, made or not
    ended_well: bool = False  # the last run did, so `run` can tell that there is no work without asking Dagster
    mlflow_digest: str | None = None  # of the home's MLflow database, when a run had last checked all that is in it
    plans: dict[str, Plan] = {}  # those that an earlier format kept here

    def plan_of(self, home: Home, asset: str | None = None) -> Plan | None:
        """The plan that the asset was made from, or the newest. None also if it is damaged."""
        publication = self.assets.get(asset) if asset else next(reversed(self.assets.values()), None)
        if publication is None:
            return None
        piece = home.pieces[publication.plan]
        return self.plans.get(publication.plan) or (read_plan(piece) if piece.is_whole() else None)


def read_manifest(home: Home) -> Manifest:
    if not (file := home.root / "manifest.json").exists():
        return Manifest()
    with unless_damaged(file, "Delete it and run `fingerprint run`, which keeps the finished work."):
        stored = json.loads(file.read_bytes())
        return Manifest(**(stored if "assets" in stored else upgraded_manifest(stored)))


@contextmanager
def changing_manifest(home: Home) -> Iterator[Manifest]:
    with home.lock("publish"):
        yield (manifest := read_manifest(home))
        used = {each.plan for each in manifest.assets.values()}
        manifest.plans = {name: plan for name, plan in manifest.plans.items() if name in used}
        replace_text(home.root / "manifest.json", manifest.model_dump_json())


def publish(home: Home, asset: str, publication: Publication, tables: list[str]) -> None:
    """Make this the asset that the home holds."""
    with _report_follows(home, publication if asset == "report" else None), changing_manifest(home) as manifest:
        manifest.assets.pop(asset, None)
        manifest.assets[asset], manifest.tables, manifest.ended_well = publication, tables, False


def restore_report(home: Home) -> bool:
    """Put the published report in its place if it was deleted or a kill left an older one. False if there is none."""
    publication = read_manifest(home).assets.get("report")
    if publication is None or not any(map(home.pieces.has, publication.pieces["report"])):
        return False
    with _report_follows(home, publication):
        return True


@contextmanager
def _report_follows(home: Home, publication: Publication | None) -> Iterator[None]:
    """Copy the report before the block and put it in place after, so that a full disk changes neither."""
    pages = [home.pieces[name].folder / "report.html" for name in publication.pieces["report"]] if publication else []
    if pages and not (home.report.exists() and filecmp.cmp(pages[0], home.report, shallow=False)):
        with replacing(home.report) as attempt:
            shutil.copyfile(pages[0], attempt)
            yield
        return
    yield
    if publication and not pages:
        home.report.unlink(missing_ok=True)


def clean_up(home: Home) -> None:
    """Delete the pieces that are neither published nor of a recent run. Needs the home's lock."""
    manifest = read_manifest(home)
    published = set(plan.source_pieces.values() if (plan := manifest.plan_of(home)) else ())
    for publication in manifest.assets.values():
        published.update([publication.plan], *publication.pieces.values())
    home.pieces.keep_only(published)
