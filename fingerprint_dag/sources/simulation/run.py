"""Simulate one recording, and save it beside the truth about its drivers."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock

from fingerprint_dag.atomic import replacing
from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.schema import FRAME_RATE_HZ, METRES_PER_FOOT, SIMULATED_SITE
from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.formats.ngsim import STANDING_HEADWAY_S
from fingerprint_dag.sources.simulation.camera import as_tracked
from fingerprint_dag.sources.simulation.freeway import STOP_AND_GO, Traffic, draw_population, drive_freeway
from fingerprint_dag.sources.simulation.programs import sumo_programs

TRUTH = pl.Schema({"vehicle_id": pl.Int64(), "aggressiveness": pl.Float64()})
IDS_PER_SEED = 100_000
MAX_SEED = 999_999
FIRST_CLOCK_MS = 1_276_612_200_000  # 2010-06-15 07:30 Pacific, a date of no NGSIM site
SEED_CLOCK_STEP_MS = 97 * 60_000  # no divisor of a day, so that times of day vary


def simulate(vehicles: int, seed: int, out: Path, progress: Callable[[str], None]) -> Path:
    """Write `simulated_seed_<seed>.csv` in `out`, add its drivers to `truth.csv` there, and return its path."""
    if not 0 < vehicles < IDS_PER_SEED:
        raise UsageError(f"Cannot simulate {vehicles} vehicles: ask for 1 to {IDS_PER_SEED - 1:,} with each seed.")
    if not 0 <= seed <= MAX_SEED:
        raise UsageError(f"Cannot use the seed {seed}: choose one from 0 to {MAX_SEED:,}.")
    sumo_programs()
    path = out / f"simulated_seed_{seed}.csv"
    try:
        out.mkdir(parents=True, exist_ok=True)
        _other_seeds_truth(out, seed)  # a foreign file is refused before the wait, not after it
        rows, truth = simulate_tables(vehicles, seed, progress)
        progress(f"Writing {rows.height:,} rows to {path}")
        with FileLock(out / ".simulate.lock"):
            _publish(pl.concat([_other_seeds_truth(out, seed), truth]).sort("vehicle_id"), out / TRUTH_FILE)
            _publish(rows, path)
    except OSError as error:
        raise FingerprintError(f"Cannot write the simulation to {out}: {error}. Choose another folder.") from error
    return path


def simulate_tables(
    vehicles: int, seed: int, progress: Callable[[str], None], traffic: Traffic = STOP_AND_GO
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The trajectories in NGSIM's layout, and each driver's planted aggressiveness, which the seed alone decides."""
    people, road, noise = np.random.default_rng(seed).spawn(3)
    population = draw_population(vehicles, people).with_columns(Vehicle_ID=pl.col("number") + seed * IDS_PER_SEED)
    progress(f"Driving {vehicles:,} vehicles in SUMO")
    with tempfile.TemporaryDirectory() as folder:
        exact = drive_freeway(population, traffic, road, Path(folder))
    progress("Adding tracking noise")
    sizes = (pl.col("vType").struct.field("length", "width") / METRES_PER_FOOT).round(1)
    rows = as_tracked(exact, noise).join(population.select("number", "Vehicle_ID", "v_Class", sizes), on="number")
    rows = with_headways(rows).select(
        "Vehicle_ID",
        "Frame_ID",
        pl.len().over("Vehicle_ID").alias("Total_Frames"),
        (FIRST_CLOCK_MS + seed * SEED_CLOCK_STEP_MS + pl.col("Frame_ID") * 1000 // FRAME_RATE_HZ).alias("Global_Time"),
        "Local_X",
        "Local_Y",
        pl.col("Local_X").alias("Global_X"),
        pl.col("Local_Y").alias("Global_Y"),
        pl.col("length").alias("v_Length"),
        pl.col("width").alias("v_Width"),
        *["v_Class", "v_Vel", "v_Acc", "Lane_ID", "Preceding", "Following", "Space_Headway", "Time_Headway"],
        Location=pl.lit(SIMULATED_SITE),
    )
    return rows.sort("Vehicle_ID", "Frame_ID"), population.select(
        vehicle_id="Vehicle_ID", aggressiveness="aggressiveness"
    )


def with_headways(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `Preceding`, `Following` and both headways to a complete scene. As in NGSIM, 0 stands for nobody."""

    def neighbour(value: pl.Expr, places: int) -> pl.Expr:
        frame, lane = pl.col("Frame_ID"), pl.col("Lane_ID")
        return pl.when(frame == frame.shift(places), lane == lane.shift(places)).then(value).otherwise(0)

    vehicle, position, spacing = pl.col("Vehicle_ID"), pl.col("Local_Y"), pl.col("Space_Headway")
    return (
        rows.sort("Frame_ID", "Lane_ID", "Local_Y", "Vehicle_ID")
        .with_columns(
            Preceding=neighbour(vehicle.shift(-1), -1),
            Following=neighbour(vehicle.shift(1), 1),
            Space_Headway=neighbour(position.shift(-1) - position, -1).round(2),
        )
        .with_columns(Time_Headway=(spacing / pl.col("v_Vel")).fill_nan(0).clip(0, STANDING_HEADWAY_S).round(2))
    )


def _other_seeds_truth(out: Path, seed: int) -> pl.DataFrame:
    path = out / TRUTH_FILE
    if not path.exists():
        return TRUTH.to_frame()
    try:
        truth = pl.read_csv(path.read_bytes())
    except pl.exceptions.PolarsError:
        truth = pl.DataFrame()
    if truth.schema != TRUTH:
        raise FingerprintError(f"{path} is not a simulation's table of drivers. Move it, or choose another folder.")
    return truth.filter(pl.col("vehicle_id") // IDS_PER_SEED != seed)


def _publish(table: pl.DataFrame, path: Path) -> None:
    """The folder may be watched, so the file takes its name only when it is whole."""
    with replacing(path) as hidden:
        table.write_csv(hidden)
