"""From cleaned recordings to driver profiles, and to drivers that a simulator can run."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.drivers.observation.speeding import Speeding
from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.exports import provenance
from fingerprint_dag.fingerprints.adaptation import Adaptation
from fingerprint_dag.fingerprints.validation import validation_rows
from fingerprint_dag.schema import PLACE, VEHICLE_KEY
from fingerprint_dag.scoring import PROVENANCE_FILE
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.settings.profiles import ProfileSettings
from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.formats.cleaned import SURROUNDINGS
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.inputs import path_of
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.plan import Plan
from fingerprint_dag.store.results import (
    features_in,
    info_in,
    observations_in,
    profiler_in,
    recording_in,
    reference_in,
    rule_in,
)

if TYPE_CHECKING:
    from fingerprint_dag.tracking.tracker import TrackedRun


@stored_asset(group="drivers", code_version="13", per_shard=True, is_table=False)
def observations(trajectories: Piece, settings: ObservationSettings) -> Contents:
    """What each driver did, and in what traffic."""
    from fingerprint_dag.conflicts.movements import why_no_plane
    from fingerprint_dag.drivers.observation.observe import OBSERVED_COLUMNS, observe

    recording = recording_in(trajectories, [*OBSERVED_COLUMNS, *PLACE, *SURROUNDINGS])
    tables = {name: table for name, table in vars(observe(recording, settings)).items() if name != "info"}
    counts = {name: table.height for name, table in tables.items()}
    facts = {"info": recording.info.model_dump(mode="json"), "no_plane": why_no_plane(recording)}
    return Contents(tables, facts=facts, counts=counts)


@stored_asset(group="drivers", code_version="1", is_table=False)
def speeding(observations: list[Piece], settings: ObservationSettings) -> Contents:
    """Where logs have no speed limit, who drove much faster than the others at the same place."""
    found = Speeding.among((piece.read("visits") for piece in observations), settings)
    return Contents(vars(found), counts={"events": found.events.height})


def _speeding_in(piece: Piece) -> Speeding:
    return Speeding(piece.read("events"), piece.read("totals"))


@stored_asset(group="drivers", code_version="2")
def events(observations: list[Piece], speeding: Piece) -> pl.DataFrame:
    """One row is a safety event, such as tailgating or hard braking."""
    return _speeding_in(speeding).in_events(pl.concat(piece.read("events") for piece in observations))


@stored_asset(group="drivers", code_version="1")
def following_episodes(observations: list[Piece]) -> pl.DataFrame:
    """One row is a stretch behind one leader."""
    return pl.concat(piece.read("following_episodes") for piece in observations)


@stored_asset(group="drivers", code_version="1")
def lane_changes(observations: list[Piece]) -> pl.DataFrame:
    """One row is a lane change, with the gaps that it accepted."""
    return pl.concat(piece.read("lane_changes") for piece in observations)


@stored_asset(group="drivers", code_version="9", is_table=False)
def driver_reference(observations: list[Piece], settings: ProfileSettings, folder: Path) -> Contents:
    """How drivers behave in given traffic: what traits are measured against."""
    from fingerprint_dag.drivers.reference.sampling import fitted_sample
    from fingerprint_dag.drivers.reference.scores import fit_reference

    vehicles = [piece.read("vehicles", [*VEHICLE_KEY, "driver", "duration_s"]) for piece in observations]
    are_logs = [piece.facts["info"]["own_sensors"] for piece in observations]
    sample = fitted_sample(lambda index: observations_in(observations[index]), vehicles, are_logs)
    reference = fit_reference(sample, settings)
    reference.save(folder / "reference")
    return Contents(counts={"vehicles": reference.vehicles})


@stored_asset(group="drivers", code_version="5", per_shard=True, key=["vehicle_id"])
def profiles(observations: Piece, driver_reference: Piece, speeding: Piece) -> Contents:
    """One row is a vehicle's score, style and traits: the `drivers` table, without waiting for the transformer."""
    reference, observed = reference_in(driver_reference), observations_in(observations)
    fits = reference.fit_following(observed)
    table = _speeding_in(speeding).in_drivers(reference.describe(observed, fits))
    return Contents({"profiles": table, "following_fits": fits.table()})


@stored_asset(group="drivers", code_version="4", settings=["models"], is_table=False)
def driver_profiler(
    trajectories: list[Piece],
    labels: Piece,
    transformer: Piece,
    driver_reference: Piece,
    fingerprint_adaptation: Piece,
    plan: Plan,
    folder: Path,
) -> Contents:
    """The reference and the transformer, if there is one: all that turns a recording into profiles."""
    from fingerprint_dag.drivers.profiler import Profiler
    from fingerprint_dag.models.loading import load_classifier

    # Settings that are not in its key change nothing that it does, and are saved with their defaults.
    plan = plan.model_copy(update={"settings": Settings(**vars(plan.settings))})
    infos = [info for piece in trajectories for info in info_in(piece).members]
    Profiler(
        settings=plan.settings,
        classifier=None if transformer.absence else load_classifier(transformer.folder / "artifacts" / "model"),
        reference=reference_in(driver_reference),
        simulated=all(recording.simulated for recording in plan.recordings),
        acceleration_derived=2 * sum(info.acceleration_derived for info in infos) > len(infos),
        adaptation=Adaptation(**fingerprint_adaptation.facts["adaptation"]),
    ).save(folder / "profiler")
    record = provenance(plan, rule_in(labels))
    if any(piece.read("vehicles", ["driver"])["driver"].count() for piece in trajectories):
        record["input_digests"] = [each["xxh128"] for each in record.pop("inputs")]  # trips are named after people
    (folder / "profiler" / PROVENANCE_FILE).write_text(json.dumps(record, indent=1))
    return Contents(facts={"f1": None if transformer.absence else transformer.facts["overall"]["f1"]})


@stored_asset(group="drivers", code_version="4", per_shard=True, key=["vehicle_id"])
def drivers(
    trajectories: Piece,
    segments: Piece,
    sub_window_features: Piece,
    segment_features: Piece,
    profiles: pl.DataFrame,
    driver_profiler: Piece,
) -> pl.DataFrame:
    """One row is a vehicle's profile: probability, score, style and traits."""
    from fingerprint_dag.drivers.profiler import drivers_table

    features = features_in(trajectories, segments, sub_window_features, segment_features)
    return drivers_table(profiles, profiler_in(driver_profiler).verdicts(features))


def _truth_files(home: Home, plan: Plan) -> list[Path]:
    """Where the simulator left the planted values of its drivers."""
    names = {plan.file_names[file] for each in plan.recordings if each.simulated for file, _ in each.parts}
    return sorted({path_of(home, name).with_name(TRUTH_FILE) for name in names})


def _log_validation(piece: Piece, mlflow_run: "TrackedRun") -> None:
    measures = dict(piece.read("validation", ["measure", "value"]).iter_rows())
    mlflow_run.log(metrics=measures, artifacts=piece.folder / "validation.csv")


@stored_asset(group="drivers", code_version="7", reads=_truth_files, log=_log_validation)
def validation(
    trajectories: list[Piece],
    labels: pl.DataFrame,
    observations: list[Piece],
    driver_reference: Piece,
    profiles: pl.DataFrame,
    identification: pl.DataFrame,
    home: Home,
    plan: Plan,
    folder: Path,
) -> Contents:
    """One row is a test, on this data, of whether the score describes the driver and not the traffic."""
    from fingerprint_dag.drivers.validation.validate import read_planted, validate

    table = validate(
        lambda index, rows: recording_in(trajectories[index], rows=rows),
        [replace(one, samples=one.samples.clear()) for one in map(observations_in, observations)],  # to save memory
        reference_in(driver_reference),
        profiles,
        labels,
        read_planted(_truth_files(home, plan)),
        plan.settings,
    ).vstack(validation_rows(identification))
    table.write_csv(folder / "validation.csv")
    return Contents({"validation": table}, preview=table)


@stored_asset(group="drivers", code_version="2", key=[*VEHICLE_KEY, "driver", "vehicle_class"])
def population(profiles: list[Piece]) -> Contents:
    """One row is a driver's full set of simulation parameters, each with whether the data identified it."""
    from fingerprint_dag.calibration.population import PROFILE_COLUMNS, population_table, typical_drivers
    from fingerprint_dag.drivers.reference.idm import Fits

    table = population_table(
        pl.concat(piece.read("profiles", PROFILE_COLUMNS) for piece in profiles),
        Fits.of(pl.concat(piece.read("following_fits") for piece in profiles)),
    )
    return Contents({"population": table}, preview=typical_drivers(table))
