"""From cleaned recordings to learnt fingerprints, and how well they tell the known drivers apart."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.fingerprints.adaptation import Adaptation, adapt
from fingerprint_dag.fingerprints.driving import DRIVING_COLUMNS
from fingerprint_dag.fingerprints.encoding import encode_recording
from fingerprint_dag.fingerprints.fine_tuning import fine_tune, tuned_matcher
from fingerprint_dag.fingerprints.identification import KnownDrivers, with_verdicts
from fingerprint_dag.fingerprints.tables import fingerprint_table
from fingerprint_dag.fingerprints.validation import TRIP_CHECKS, examine
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.known_drivers import TUNED_FILE, known_trips, save_known
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import recording_in

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


@stored_asset(
    group="fingerprints",
    code_version="4",
    settings=["assumed_length_m"],
    per_shard=True,
    is_table=False,
    also=lambda plan: SHIPPED.digest,
)
def fingerprint_windows(trajectories: Piece, settings: Settings) -> Contents:
    """The encoder's vector for each 30 s of driving."""
    recording = recording_in(trajectories, DRIVING_COLUMNS)
    return Contents(encode_recording(recording, settings)._asdict(), {"encoder": SHIPPED.digest})


def _log_adaptation(piece: Piece, mlflow_run: "TrackedRun") -> None:
    figures = piece.facts["shown"]
    mlflow_run.log(params={name: figures[name] for name in ("held_out", "kept")}, metrics=figures)


@stored_asset(
    group="fingerprints", code_version="3", settings=["adapt_fingerprints"], is_table=False, log=_log_adaptation
)
def fingerprint_adaptation(fingerprint_windows: list[Piece], settings: Settings) -> Contents:
    """The distance between fingerprints, fitted to these trips. It is kept if it helps on held-out trips."""
    halves = pl.concat((piece.read("halves") for piece in fingerprint_windows), rechunk=True)
    named = pl.col("driver").is_not_null() & pl.col("signals").is_not_null()
    known = pl.concat((piece.read("windows", rows=named) for piece in fingerprint_windows), rechunk=True)
    adaptation = adapt(known, halves) if settings.adapt_fingerprints else Adaptation()
    shown = adaptation.model_dump(exclude={"matrix", "encoder"}) | {"kept": adaptation.matrix is not None}
    return Contents(facts={"adaptation": adaptation.model_dump(), "shown": shown})


@stored_asset(group="fingerprints", code_version="1", key=VEHICLE_KEY)
def fingerprints(fingerprint_windows: list[Piece], fingerprint_adaptation: Piece) -> Contents:
    """One row is a vehicle's learnt fingerprint."""
    matrix = Adaptation(**fingerprint_adaptation.facts["adaptation"]).transform
    table = pl.concat(fingerprint_table(piece.read("windows"), matrix) for piece in fingerprint_windows)
    return Contents({"fingerprints": table}, preview=table.drop("fingerprint").head())


def _log_tuning(piece: Piece, mlflow_run: "TrackedRun") -> None:
    figures = piece.facts["shown"]
    for step, loss in enumerate(piece.facts["losses"]):
        mlflow_run.log_loss(step, loss)
    mlflow_run.log(params={name: figures[name] for name in ("kept", "outcome", "device")}, metrics=figures)


@stored_asset(
    group="fingerprints",
    code_version="3",
    settings=["adapt_fingerprints", "fine_tuning_steps", "seed", "device"],
    is_table=False,
    log=_log_tuning,
)
def fingerprint_tuning(
    trajectories: list[Piece],
    fingerprint_windows: list[Piece],
    settings: Settings,
    folder: Path,
    mlflow_run: "TrackedRun",
) -> Contents:
    """The encoder, fine-tuned on the named drivers' trips if held-out days gain. It is then personal data."""
    losses: list[float] = []

    def log_loss(step: int, loss: float) -> None:
        losses[step:] = [loss]  # a GPU that fails gives way to the CPU, which starts again
        mlflow_run.log_loss(step, loss)

    tuning = fine_tune(
        known_trips(trajectories, fingerprint_windows, settings), settings, folder / TUNED_FILE, log_loss
    )
    return Contents(facts={"shown": asdict(tuning), "losses": losses})


@stored_asset(group="fingerprints", code_version="2", settings=["adapt_fingerprints"], is_table=False)
def known_drivers(
    trajectories: list[Piece],
    fingerprint_windows: list[Piece],
    fingerprint_tuning: Piece,
    settings: Settings,
    folder: Path,
) -> Contents:
    """Each known driver's features, and their calibration on held-out days, with which `fingerprint identify` works."""
    trips, adapted = known_trips(trajectories, fingerprint_windows, settings), settings.adapt_fingerprints
    held_out, matchers = examine(trips, adapted)
    known = replace(KnownDrivers.of(trips, adapted), matchers=matchers)
    if fingerprint_tuning.facts["shown"]["kept"]:
        tuned = Weights(fingerprint_tuning.folder / TUNED_FILE)
        known = replace(known, tuned=tuned, matchers=matchers | {known.basis: tuned_matcher(trips, tuned, adapted)})
    save_known(known, folder)
    return Contents(
        held_out._asdict(), {"adapted": adapted}, {"rows": len(known.names)}, preview=held_out.identification
    )


@stored_asset(group="fingerprints", code_version="3")
def identification(known_drivers: Piece) -> pl.DataFrame:
    """One row is how well a known driver is named, and a name is checked, from so many seconds of a held-out day."""
    return known_drivers.read("identification")


@stored_asset(group="fingerprints", code_version="2")
def identification_confusion(known_drivers: Piece) -> pl.DataFrame:
    """One row is the share of a driver's held-out stretches that were given one name."""
    return known_drivers.read("confusion")


@stored_asset(
    group="fingerprints", code_version="1", settings=["false_alarm_rate", "false_claim_share"], key=VEHICLE_KEY
)
def trip_checks(known_drivers: Piece, settings: Settings) -> Contents:
    """One row is a trip that names its driver, and how much it is like that driver's other days."""
    table = with_verdicts(known_drivers.read("claims"), settings).select(TRIP_CHECKS.names())
    return Contents({"trip_checks": table}, counts={"doubtful": int(table["doubtful"].sum())})
