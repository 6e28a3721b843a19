"""A simulated fleet's month: its speed, beside a plain Polars script, and how true its scorecard is.

`python -m benchmarks.fleet` gives the figures on truth, for the seeds that follow it.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import FINGERPRINT, Bench, Cost, apart, process, show
from benchmarks.interfaces import drop, ui
from benchmarks.peers.trip_loop import KINDS
from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.sample.fleet import Fleet, true_events, true_rates
from fingerprint_dag.store.home import Home
from fingerprint_dag_tests.homes import wait_for

TRIPS_EACH = 60  # three on each working day
SLICE = 30
UNTUNED_SEEDS = (101, 102, 103)
LONG_RUN = 10  # true rates are taken over this many times as many other trips
# The peer cleans nothing. We take a repeated reading for a missed update, which moves an event that is near its limit.
SAME_VALUE, SAME_PEAK, SAME_START_FRAMES = 0.001, 0.01, 10
LEAST_SAME = 0.98
HABITS = {
    "acceleration_intensity": "pulling_away",
    "braking_intensity": "braking",
    "cornering": "cornering",
    "relative_speed": "speed",
}


def month_of_truth(seed: int) -> Fleet:
    """Thirty drivers with about a trip on each working day, and one with a single trip."""
    return Fleet(drivers=31, trips=601, minutes=20, seed=seed)


def fleet(bench: Bench) -> None:
    """GPS trips of 20 minutes at 1 Hz, to the scorecard."""
    if not (folder := bench.folder / f"fleet_{bench.fleet_trips}").joinpath("truth.csv").exists():
        apart(Fleet(max(bench.fleet_trips // TRIPS_EACH, 2), bench.fleet_trips, minutes=20).write, folder)
    *_, added, dropped = files = sorted(folder.glob("driver_*"))
    home = Home(bench.empty("fleet_home")).create()
    for file in files[:-2]:
        (home.landing / file.name).hardlink_to(file)

    def command(what: str, *arguments: object) -> None:
        show(what, process(FINGERPRINT, *arguments, "--home", home.root))

    command(f"run to scorecard, {bench.fleet_trips:,} trips", "run", "--until", "scorecard")
    shutil.copy(added, home.landing)
    command("  with one trip added", "run", "--until", "scorecard")
    command("  and on to the report", "run")
    with ui(home):
        drop(home, dropped, ["scorecard", "report"])
        wait_for(lambda: not home.busy())
    command("explain a person", "explain", "driver_01")
    command("erase a person", "erase", "driver_01", "--yes")
    ours = bench.run(folder, "--until", "events", "--until", "profiles")
    show("run to trips, events and rates", ours)
    theirs = process(sys.executable, "-m", "benchmarks.peers.trip_loop", folder, peer := bench.empty("trip_loop"))
    show("  a Polars loop over the files", theirs, f"{theirs.seconds / ours.seconds:.2f} x ours")
    if bench.movingpandas:
        timed = subprocess.check_output([bench.movingpandas, "-m", "benchmarks.peers.moving_pandas", *files[:SLICE]])
        seconds = float(timed) * len(files) / SLICE
        show(f"  MovingPandas (extrapolated from {SLICE} trips)", Cost(seconds), f"{seconds / ours.seconds:.2f} x ours")
    print(apart(agreement, bench.folder / "home", peer))


def agreement(home: Path, peer: Path) -> pl.DataFrame:
    """The share of trips with the peer's distance or rate, and of events with one of the peer's. It fails if low."""
    from fingerprint_dag import api

    trips = api.table("profiles", home).join(
        pl.read_parquet(peer / "trips.parquet"), "recording", "full", suffix="_peer"
    )
    shares = {
        name: trips[name].is_close(trips[f"{name}_peer"], rel_tol=SAME_VALUE).fill_null(False).mean()
        for name in ("distance_km", *(f"{kind}_per_km" for kind in KINDS))
    }
    ours = api.table("events", home).select("recording", "kind", "peak", start=pl.col("time").dt.epoch("ms") // 100)
    theirs = pl.read_parquet(peer / "events.parquet")
    pairs = ours.join(theirs, ["recording", "kind"], suffix="_peer").filter(
        (pl.col("start") - pl.col("start_peer")).abs() <= SAME_START_FRAMES,
        pl.col("peak").is_close(pl.col("peak_peer"), rel_tol=SAME_PEAK),
    )
    shares["events"] = pairs.height / max(ours.height, theirs.height)
    table = pl.DataFrame({"what": shares.keys(), "same": shares.values()})
    if table.filter(pl.col("same") < LEAST_SAME).height:
        raise ValueError(f"The Polars loop does not give our values.\n{table}")
    return table


def against_truth(simulated: Fleet) -> tuple[pl.DataFrame, pl.DataFrame]:
    """By kind of event, how people's rates meet the true ones; and each reason given, with the habit behind it."""
    from fingerprint_dag.drivers.explain import person_reasons
    from fingerprint_dag.drivers.observation.observe import observe
    from fingerprint_dag.drivers.people import people_table
    from fingerprint_dag.drivers.reference.scores import fit_reference
    from fingerprint_dag.drivers.reference.traits import TRAITS
    from fingerprint_dag.settings import Settings
    from fingerprint_dag.trajectories.joining import join_recordings
    from fingerprint_dag.trajectories.load import load_recordings

    with TemporaryDirectory() as folder:
        simulated.write(Path(folder))
        recordings = join_recordings(each for each, _ in load_recordings([Path(folder)], Settings()))
        seen = [observe(each, Settings()) for each in recordings]
        month = pl.read_csv(Path(folder) / TRUTH_FILE)
    reference = fit_reference(seen, Settings())
    people = people_table(pl.concat(map(reference.describe, seen)), None, reference)

    longer = Fleet(simulated.drivers, LONG_RUN * simulated.trips, simulated.minutes, 52, simulated.seed)
    truth = true_rates([{"driver": name, **true_events(motion)} for name, _, motion in longer.drives()])
    both = people.join(truth.head(-1), "driver", suffix="_true")  # the last driver drives once, however long the run
    rates = pl.concat(
        both.select(
            kind=pl.lit(kind),
            pearson=pl.corr(rate := f"{kind}_per_km", f"{rate}_true"),
            spearman=pl.corr(rate, f"{rate}_true", method="spearman"),
            held=pl.col(f"{rate}_true").is_between(f"{rate}_low", f"{rate}_high").mean(),
            counted_over_true=people[f"{kind}_events"].sum() / month[rate].dot(month["distance_km"]),
        )
        for kind in KINDS
    )
    planted = simulated.planted().rows_by_key("driver", named=True, unique=True)
    reasons = [
        (person["driver"], trait.name, sign * planted[person["driver"]][HABITS[trait.name]])
        for person in people.iter_rows(named=True)
        for sentence in person_reasons(person, reference)
        for trait in TRAITS
        for words, sign in ((trait.high, 1), (trait.low, -1))
        if trait.name in HABITS and words in sentence
    ]
    return rates, pl.DataFrame(reasons, ["driver", "trait", "habit_in_that_direction"], orient="row")


if __name__ == "__main__":
    results = [against_truth(month_of_truth(seed)) for seed in map(int, sys.argv[1:] or UNTUNED_SEEDS)]
    rates, reasons = map(pl.concat, zip(*results, strict=True))
    print(rates.group_by("kind", maintain_order=True).mean())
    print(f"{reasons.height} reasons, of which {(reasons[:, 2] < 0).sum()} contradict the planted habit.")
