"""The one file that says which pieces are a home's tables. Swapping it publishes a run."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from fingerprint_dag.atomic import replace_text, replacing
from fingerprint_dag.errors import unless_damaged
from fingerprint_dag.store.format_1 import upgraded_manifest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import Plan


class Publication(BaseModel, frozen=True):
    """Assets that were all made from one plan."""

    plan: Plan
    pieces: dict[str, list[str]]  # by asset
    tables: list[str]  # the assets that can be exported, made or not
    complete: bool  # it leaves no asset to an earlier publication
    mlflow_digest: str | None = None  # of the home's MLflow database at the time


class Manifest(BaseModel, frozen=True):
    """A partial run destroys nothing: what it did not make stays in an earlier publication, and is out of date."""

    publications: list[Publication]  # the newest first

    @property
    def latest(self) -> Publication:
        return self.publications[0]

    def holder(self, asset: str) -> Publication | None:
        return next((each for each in self.publications if asset in each.pieces), None)


def read_manifest(home: Home) -> Manifest | None:
    if not (file := home.root / "manifest.json").exists():
        return None
    with unless_damaged(file, "Delete it and run `fingerprint run`, which keeps the finished work."):
        stored = json.loads(file.read_bytes())
        return Manifest(**(stored if "publications" in stored else upgraded_manifest(stored)))


def latest_publication(home: Home) -> Publication | None:
    manifest = read_manifest(home)
    return manifest.latest if manifest else None


def publish(home: Home, publication: Publication) -> None:
    """Make these the home's current tables."""
    with home.lock("publish"):
        previous, publications = read_manifest(home), [publication]
        for earlier in previous.publications if previous and not publication.complete else []:
            if set(earlier.pieces).difference(*(each.pieces for each in publications)):
                publications.append(earlier)
        with _report_follows(home, manifest := Manifest(publications=publications)):
            if manifest != previous:
                replace_text(home.root / "manifest.json", manifest.model_dump_json(indent=1))


def restore_report(home: Home) -> bool:
    """Put the published report in its place if it was deleted or a kill left an older one. False if there is none."""
    manifest = read_manifest(home)
    if manifest is None or _report_page(home, manifest) is None:
        return False
    with _report_follows(home, manifest):
        return True


def _report_page(home: Home, manifest: Manifest) -> Path | None:
    if (holder := manifest.holder("report")) and (piece := home.pieces[holder.pieces["report"][0]]).is_whole():
        page = piece.folder / "report.html"
        return page if page.stat().st_size else None
    return None


@contextmanager
def _report_follows(home: Home, manifest: Manifest) -> Iterator[None]:
    """Copy the manifest's report before the block and put it in place after, so that a full disk changes neither."""
    page, place = _report_page(home, manifest), home.report
    if page and not (place.exists() and filecmp.cmp(page, place, shallow=False)):
        with replacing(place) as attempt:
            shutil.copyfile(page, attempt)
            yield
        return
    yield
    if manifest.holder("report") is None:
        place.unlink(missing_ok=True)


def clean_up(home: Home) -> None:
    """Delete the pieces that are neither published nor of a recent run. Needs the home's lock."""
    manifest, published = read_manifest(home), set[str]()
    for publication in manifest.publications if manifest else []:
        published.update(publication.plan.source_pieces.values(), *publication.pieces.values())
    home.pieces.keep_only(published)
