"""The one file that says which pieces are a home's current tables. Swapping it publishes a run."""

import shutil

from pydantic import BaseModel

from fingerprint_dag.atomic import replace_text, replacing
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.plan import STAGES, Plan


class Manifest(BaseModel, frozen=True):
    plan: Plan
    pieces: dict[str, list[str]]  # by stage, for the stages that are finished

    @property
    def complete(self) -> bool:
        return set(self.pieces) == set(STAGES)


def read_manifest(home: Home) -> Manifest | None:
    file = home.root / "manifest.json"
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
    with home.lock("publish"):
        previous = read_manifest(home)
        if previous == manifest:
            return
        if "report" in manifest.pieces:
            with replacing(home.report) as attempt:
                shutil.copyfile(home.pieces.path(manifest.pieces["report"][0]) / "report.html", attempt)
        else:
            home.report.unlink(missing_ok=True)
        if previous and previous.plan != manifest.plan:
            replace_text(home.root / "manifest.previous.json", previous.model_dump_json())
        replace_text(home.root / "manifest.json", manifest.model_dump_json(indent=1))


def clean_up(home: Home, plan: Plan) -> None:
    """Delete the pieces that neither this published plan nor the one before it names. Needs the home's lock."""
    keep = {*plan.source_pieces.values(), *(name for names in plan.pieces.values() for name in names)}
    if (file := home.root / "manifest.previous.json").exists():
        previous = Manifest.model_validate_json(file.read_bytes())
        keep.update(previous.plan.source_pieces.values())
        # A promotion is an event: going back to earlier data must decide afresh.
        keep.update(name for stage, names in previous.pieces.items() if stage != "champion" for name in names)
    home.pieces.keep_only(keep)
