"""`fingerprint calibrate`."""

import json
import logging
import math
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.calibration.evidence import DRIVERS, keep_evidence, printed_rows, title, verdicts
from fingerprint_dag.calibration.figure import evidence_figure
from fingerprint_dag.calibration.population import population_table, typical_drivers
from fingerprint_dag.calibration.stretch import CONFIGURATION_FILE, SCENARIO_FILES, Stretch
from fingerprint_dag.calibration.trials import FEWEST_FOLLOWERS, Scenario, is_faithful, replay_test
from fingerprint_dag.calibration.tuning import Tuning
from fingerprint_dag.calibration.vehicle_types import (
    DESIRED_SPEED,
    DISTRIBUTION,
    TYPES_FILE,
    fitted_drivers,
    vehicle_types,
    with_shares,
    write_types,
)
from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.commands.summary import note_how_made
from fingerprint_dag.drivers.reference.idm import IDM_COLUMNS, Fits
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.exports import keep_clear_of_inputs, write_table
from fingerprint_dag.schema import Recording
from fingerprint_dag.sources.simulation.programs import sumo_programs
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.store.results import Results, info_in, recording_in
from fingerprint_dag.tracking.studies import log_calibration
from fingerprint_dag.trajectories.road.road import is_one_road
from fingerprint_dag.wording import counted

RECORD_FILE, TABLE_FILE, FIGURE_FILE = "evidence.csv.json", "evidence.csv", "evidence.png"
FILES = [RECORD_FILE, TABLE_FILE, FIGURE_FILE, *SCENARIO_FILES.values(), CONFIGURATION_FILE, TYPES_FILE]

log = logging.getLogger(__name__)


def calibrate(
    home: Home,
    overrides: Mapping[str, Any],
    out: Path,
    speed_limit: float | None,
    calm_share: float | None,
    aggressive_share: float | None,
    by_trip: bool,
) -> None:
    """All is made in a temporary folder, so that stopping it leaves `out` as it was."""
    if any(math.isnan(each or 0) for each in (speed_limit, calm_share, aggressive_share)):
        raise UsageError("The speed limit and the shares must be numbers.")
    sumo_programs()
    _earlier_files(home, out)
    results = Results.published(home, "population")
    note_how_made(results, "population", overrides)
    population, profiles = results.table("population"), results.table("profiles")
    fits = Fits.of(pl.concat(each.read("following_fits") for each in results.all_pieces("profiles")))
    if by_trip:
        profiles = profiles.with_columns(driver=pl.lit(None, pl.String))
        population = population_table(profiles, fits)
    if (drivers := fitted_drivers(population)).is_empty():
        raise FingerprintError(
            "Nobody follows another vehicle in these files, so there is no car following to fit. "
            "It needs a gap, a spacing, or a leader with positions."
        )
    shares = {
        name: share for name, share in {"calm": calm_share, "aggressive": aggressive_share}.items() if share is not None
    }
    with_shares(drivers, shares)  # what is wrong with them is refused before the wait
    if not population[f"{IDM_COLUMNS[0]}_identified"].any():
        wanted = max(speed_limit, np.quantile(fits.top_speed_mps, 0.95)) if speed_limit else None
        assumed = f"{wanted:.1f} m/s" if wanted else "near the textbook's. Give --speed-limit for a better guess"
        say(f"Nobody drove freely enough to show a desired speed, so the typical one is taken to be {assumed}.")
        if wanted:
            population = population.with_columns(DESIRED_SPEED * wanted / DESIRED_SPEED.log().mean().exp())
            drivers = fitted_drivers(population)
    typical = typical_drivers(population)
    limit = speed_limit or round(typical.select(DESIRED_SPEED.first()).item(), 1)
    with home.exclusively(), TemporaryDirectory() as temporary:
        folder = Path(temporary)
        evidence, tuning = _simulate(results, profiles, drivers, limit, folder)
        chosen = with_shares(tuning.applied(drivers), shares)
        write_types(vehicle_types(chosen, limit, not speed_limit, tuning.lane_changing), folder / TYPES_FILE)
        fitted = asdict(tuning)
        fitted |= {**fitted.pop("lane_changing"), "speed_limit_mps": speed_limit, "by_trip": by_trip}
        fitted |= {f"{name}_share": share for name, share in shares.items()}
        if evidence.height:
            evidence_figure(evidence).savefig(folder / FIGURE_FILE)
        names = [name for name in FILES if name in (RECORD_FILE, TABLE_FILE) or (folder / name).exists()]
        # Not the usual provenance: files, and the settings that select them, can be named after people.
        record = {"simulated": results.plan.simulated, "data_digest": results.plan.data_digest, "fitted": fitted}
        record |= {"typical": typical.to_dicts(), "verdicts": verdicts(evidence), "calibration_files": names}
        write_table([evidence], folder / TABLE_FILE, record)
        _publish(folder, out, names, _earlier_files(home, out))
        _show(typical, tuning, evidence)
        say(
            f"\nWrote {counted(chosen.height, 'vehicle type')} to {out / TYPES_FILE}, "
            f"as the distribution `{DISTRIBUTION}`."
        )
        if shares:
            say("Their shares are shifted as you asked. The evidence is for the whole population.")
        if (out / CONFIGURATION_FILE).exists():
            say(f"Run the recorded stretch with: sumo -c {out / CONFIGURATION_FILE}")
        keep_evidence(home.calibration_file, evidence, piece := results.pieces["population"][0])
        run = Run(home, home.settings(), [overrides])
        run.results = results
        with run.tracked("calibration", digest(piece, fitted)) as tracked:
            if not tracked.is_logged():
                log_calibration(tracked, evidence, fitted, folder)
    say(f"The evidence is in {out / TABLE_FILE} and in MLflow, and the next `fingerprint run` adds it to the report.")


def _earlier_files(home: Home, out: Path) -> list[str]:
    """Those that an earlier calibration wrote there. A folder in which we would replace anything else is refused."""
    if any(each.exists() and not each.is_dir() for each in (out, *out.parents)):
        raise UsageError(f"Cannot write to {out}: --out takes a folder, and a file is in its way.")
    keep_clear_of_inputs(home, out)
    try:
        ours = [name for name in FILES if name in json.loads((out / RECORD_FILE).read_bytes())["calibration_files"]]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        ours = []
    if others := [name for name in FILES if name not in ours and (out / name).exists()]:
        raise UsageError(f"Cannot write to {out}: its {others[0]} is not ours. Move it, or choose another folder.")
    return ours


def _simulate(
    results: Results, profiles: pl.DataFrame, drivers: pl.DataFrame, limit: float, folder: Path
) -> tuple[pl.DataFrame, Tuning]:
    samples = (piece.read("samples") for piece in results.all_pieces("observations"))
    evidence, settings = replay_test(profiles, samples, limit), results.plan.settings
    recording = _busiest_carriageway(results)
    if not (stretch := recording and Stretch.of(recording, settings)):
        say("There is no scenario: that needs the complete traffic of one road, with lanes that run all through it.")
        return evidence, Tuning()
    log.info("Building %.0f m of road with %d lanes", stretch.length_m, stretch.lanes)
    stretch.write(folder, limit)
    scenario = Scenario(stretch, folder, limit)
    if (tested := scenario.test(recording, settings)).is_empty():
        for name in (*SCENARIO_FILES.values(), CONFIGURATION_FILE):
            (folder / name).unlink()
        say(f"There is no scenario: to test one takes {FEWEST_FOLLOWERS} followers in the first half of the recording.")
        return evidence, Tuning()
    evidence = evidence.vstack(tested)
    if not is_faithful(tested):
        say("Nothing is fitted by simulation: the scenario is far from the real speeds, as where the road has signals.")
        return evidence, Tuning()
    return evidence, scenario.tune(drivers, scenario.steps, "both halves")


def _busiest_carriageway(results: Results) -> Recording | None:
    """Of the recordings of complete traffic, the direction with the most frames in lanes."""
    sizes = [
        (size, index, direction)
        for index, piece in enumerate(results.all_pieces("trajectories"))
        if (info := info_in(piece)).complete_traffic and not info.own_sensors and not info.joined
        if is_one_road(piece.read("frames", ["x_m", "lateral_m"]))
        for direction, size in piece.read("frames", ["direction", "lane"])
        .drop_nulls()["direction"]
        .value_counts()
        .rows()
    ]
    if not sizes:
        return None
    _, index, direction = max(sizes)
    recording = recording_in(results.piece("trajectories", index))
    return replace(recording, frames=recording.frames.filter(direction=direction))


def _publish(folder: Path, out: Path, names: list[str], earlier: list[str]) -> None:
    for name in set(earlier).difference(names):
        (out / name).unlink(missing_ok=True)
    for name in names:
        with replacing(out / name) as attempt:
            shutil.copyfile(folder / name, attempt)


def _show(typical: pl.DataFrame, tuning: Tuning, evidence: pl.DataFrame) -> None:
    header = ["class", "drivers", "desired speed (m/s)", "time gap (s)", "jam gap (m)", "accel (m/s²)", "decel (m/s²)"]
    show_table("The typical driver", header, typical.select("vehicle_class", "drivers", *IDM_COLUMNS).rows())
    if tuning != Tuning():
        say(
            f"\nTo match the traffic, desired speeds are scaled by {tuning.desired_speed_scale:.2f}, time gaps by "
            f"{tuning.time_gap_scale:.2f}, and the differences between drivers by {tuning.spread:.2f}."
        )
    lane_changing = ", ".join(f"{name} {value:.3g}" for name, value in tuning.lane_changing.items())
    say(f"Lane changing: {lane_changing or 'too little of it could be simulated, so the defaults of SUMO stay'}.")
    for rows in evidence.partition_by("test", maintain_order=True):
        show_table(
            title(rows) + " (95% intervals)" * bool(rows["low"].count()), ["", *DRIVERS.values()], printed_rows(rows)
        )
        say("\n" + "\n".join(verdicts(rows)))
    if evidence.is_empty():
        say("There is too little following to hold any out, so nothing shows that these drivers beat SUMO's default.")
