"""The one file that says which pieces are a home's current tables. Swapping it publishes a run."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from fingerprint_dag.atomic import replace_text, replacing
from fingerprint_dag.errors import unless_damaged
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import STAGES, Plan


class Manifest(BaseModel, frozen=True):
    plan: Plan
    pieces: dict[str, list[str]]  # by stage, for the stages that are finished

    @property
    def complete(self) -> bool:
        return set(self.pieces) == set(STAGES)


def read_manifest(home: Home) -> Manifest | None:
    return _read(home.root / "manifest.json")


def _read(file: Path) -> Manifest | None:
    with unless_damaged(file, "Delete it and run `fingerprint run`, which keeps the finished work."):
        return Manifest.model_validate_json(file.read_bytes()) if file.exists() else None


def finished_stages(home: Home, plan: Plan) -> dict[str, list[str]]:
    """The stages whose pieces all exist and passed their checks, and whose upstream stages did too."""
    finished: dict[str, list[str]] = {}
    for stage, names in plan.pieces.items():
        ready = all(need in finished for need in STAGES[stage].needs) and all(map(home.pieces.has, names))
        if ready and all(all(home.pieces.facts(name).get("checks", {}).values()) for name in names):
            finished[stage] = names
    return finished


def publish(home: Home, manifest: Manifest) -> None:
    """Make these the home's tables. The previous manifest's pieces stay, for whoever is still reading them."""
    with home.lock("publish"), _report_follows(home, manifest):
        previous = read_manifest(home)
        if previous == manifest:
            return
        if previous and previous.plan != manifest.plan:
            replace_text(home.root / "manifest.previous.json", previous.model_dump_json())
        replace_text(home.root / "manifest.json", manifest.model_dump_json(indent=1))


def restore_report(home: Home) -> bool:
    """Put the published report in its place if it was deleted or a kill left an older one. False if there is none."""
    with home.lock("publish"):
        manifest = read_manifest(home)
        if manifest is None or not any(map(home.pieces.has, manifest.pieces.get("report", []))):
            return False
        publish(home, manifest)
        return True


@contextmanager
def _report_follows(home: Home, manifest: Manifest) -> Iterator[None]:
    """Copy the manifest's report before the block and put it in place after, so that a full disk changes neither."""
    if "report" not in manifest.pieces:
        yield
        home.report.unlink(missing_ok=True)
        return
    page = home.pieces.path(manifest.pieces["report"][0]) / "report.html"
    if home.report.exists() and filecmp.cmp(page, home.report, shallow=False):
        yield
        return
    with replacing(home.report) as attempt:
        shutil.copyfile(page, attempt)
        yield


def clean_up(home: Home, plan: Plan) -> None:
    """Delete the pieces that neither this published plan nor the one before it names. Needs the home's lock."""
    keep = {*plan.source_pieces.values(), *(name for names in plan.pieces.values() for name in names)}
    if previous := _read(home.root / "manifest.previous.json"):
        keep.update(previous.plan.source_pieces.values())
        # A promotion is an event: going back to earlier data must decide afresh.
        keep.update(name for stage, names in previous.pieces.items() if stage != "champion" for name in names)
    home.pieces.keep_only(keep)
