"""From cleaned recordings to learnt fingerprints, and how well they tell the known drivers apart."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.fingerprints.adaptation import Adaptation, adapt
from fingerprint_dag.fingerprints.driving import DRIVING_COLUMNS
from fingerprint_dag.fingerprints.encoding import encode_recording
from fingerprint_dag.fingerprints.identification import KnownDrivers
from fingerprint_dag.fingerprints.tables import fingerprint_table
from fingerprint_dag.fingerprints.validation import validate_identification
from fingerprint_dag.fingerprints.weights import weights_digest
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.known_drivers import known_in, save_known
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import recording_in

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


@stored_asset(
    group="fingerprints",
    code_version="1",
    settings=["assumed_length_m"],
    per_shard=True,
    is_table=False,
    also=lambda plan: weights_digest(),
)
def fingerprint_windows(trajectories: Piece, settings: Settings) -> Contents:
    """The encoder's vector for each 30 s of driving."""
    recording = recording_in(trajectories, DRIVING_COLUMNS)
    return Contents(encode_recording(recording, settings)._asdict(), {"encoder": weights_digest()})


def _log_adaptation(piece: Piece, mlflow_run: "TrackedRun") -> None:
    figures = piece.facts["shown"]
    mlflow_run.log(params={name: figures[name] for name in ("held_out", "kept")}, metrics=figures)


@stored_asset(
    group="fingerprints", code_version="2", settings=["adapt_fingerprints"], is_table=False, log=_log_adaptation
)
def fingerprint_adaptation(fingerprint_windows: list[Piece], settings: Settings) -> Contents:
    """The distance between fingerprints, fitted to these trips. It is kept if it helps on held-out trips."""
    halves = pl.concat((piece.read("halves") for piece in fingerprint_windows), rechunk=True)
    adaptation = adapt(known_in(fingerprint_windows), halves) if settings.adapt_fingerprints else Adaptation()
    shown = adaptation.model_dump(exclude={"matrix", "encoder"}) | {"kept": adaptation.matrix is not None}
    return Contents(facts={"adaptation": adaptation.model_dump(), "shown": shown})


@stored_asset(group="fingerprints", code_version="1", key=VEHICLE_KEY)
def fingerprints(fingerprint_windows: list[Piece], fingerprint_adaptation: Piece) -> Contents:
    """One row is a vehicle's learnt fingerprint."""
    matrix = Adaptation(**fingerprint_adaptation.facts["adaptation"]).transform
    table = pl.concat(fingerprint_table(piece.read("windows"), matrix) for piece in fingerprint_windows)
    return Contents({"fingerprints": table}, preview=table.drop("fingerprint").head())


@stored_asset(group="fingerprints", code_version="2", settings=["adapt_fingerprints"])
def identification(fingerprint_windows: list[Piece], settings: Settings) -> Contents:
    """One row is how often a known driver is named from so many seconds of a held-out trip."""
    return Contents(validate_identification(known_in(fingerprint_windows), settings)._asdict())


@stored_asset(group="fingerprints", code_version="1", settings=["adapt_fingerprints"], is_table=False)
def known_drivers(fingerprint_windows: list[Piece], settings: Settings, folder: Path) -> Contents:
    """Each known driver's fingerprint, and the calibration, with which `fingerprint identify` names a new trip."""
    save_known(known := KnownDrivers.fit(known_in(fingerprint_windows), settings.adapt_fingerprints), folder)
    return Contents(facts={"may_adapt": settings.adapt_fingerprints}, counts={"rows": len(known.names)})


@stored_asset(group="fingerprints", code_version="1")
def identification_confusion(identification: Piece) -> pl.DataFrame:
    """One row is the share of a driver's held-out stretches that were given one name."""
    return identification.read("confusion")
