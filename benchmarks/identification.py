"""Every figure of identification in docs/fingerprints.md, beside MiniRocket and plain traits on the same splits.

python -m benchmarks.identification OPENACC_FOLDER [--only cruise manual speed encoders]

MiniRocket is aeon's: `pip install aeon`. Without it, its row is left out.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import identification_peers as peers
from benchmarks.harness import FINGERPRINT, median, process, show
from fingerprint_dag.fingerprints.encoding import encode_recording, fingerprints
from fingerprint_dag.fingerprints.identification import KnownDrivers, identify
from fingerprint_dag.fingerprints.validation import accuracy
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

LENGTHS_S = (60, 150)
STRETCH_HOP_S = 30
ENCODER_CPU_S = 30
FOLLOWING = (pl.col("speed_mps") > 2) & (pl.col("gap_m") < 100) & pl.col("leader_speed_mps").is_not_null()


@dataclass(frozen=True, eq=False)
class Trip:
    run: str
    driver: str
    control: str  # manual, or the cruise control's distance setting
    places: dict[str, int]  # of the run's cars in the platoon
    frames: pl.DataFrame  # only those of following

    def in_other_order(self, other: "Trip") -> bool:
        """A car that leaves the platoon moves those behind it up by one place, which is no other order."""
        return any(abs(place - other.places.get(car, place)) > 1 for car, place in self.places.items())

    def stretches(self, seconds: int) -> list[pl.DataFrame]:
        starts = range(0, self.frames.height - seconds * FRAME_RATE_HZ + 1, STRETCH_HOP_S * FRAME_RATE_HZ)
        return [self.frames.slice(start, seconds * FRAME_RATE_HZ) for start in starts]


Split = tuple[list[Trip], list[Trip]]  # known, and held out
Namer = Callable[[list[pl.DataFrame]], list[str]]


def read_trips(recordings: list[Recording]) -> list[Trip]:
    """Those on the handling track, with a minute of following."""
    trips = []
    for recording in (each for each in recordings if each.info.name.startswith("handling")):
        places = dict(recording.vehicles.select("driver", pl.col("platoon_place").cast(int)).rows())
        for car in recording.vehicles.iter_rows(named=True):
            frames = recording.frames.filter(FOLLOWING, vehicle_id=car["vehicle_id"])
            control = "manual" if car["acc"] == "0" else car["distance_setting"]
            if frames.height >= min(LENGTHS_S) * FRAME_RATE_HZ:
                trips.append(Trip(recording.info.name, car["driver"], control, places, frames))
    return trips


def splits(trips: list[Trip], known: Callable[[Trip, Trip], bool], pool: list[Trip] | None = None) -> Iterator[Split]:
    """Each run in turn is held out. Only its drivers who are known are asked for."""
    for run in sorted({trip.run for trip in trips}):
        held_out = [trip for trip in trips if trip.run == run]
        others = [trip for trip in pool or trips if trip.run != run and known(trip, held_out[0])]
        yield others, [trip for trip in held_out if trip.driver in {other.driver for other in others}]


def as_recording(name: str, parts: list[pl.DataFrame], drivers: list[str] | None = None) -> Recording:
    """Each part is a vehicle, whose track breaks wherever frames were left out."""
    frames = pl.concat(part.with_columns(vehicle_id=pl.lit(str(index))) for index, part in enumerate(parts))
    starts = (pl.col("frame").diff() != 1) | (pl.col("vehicle_id") != pl.col("vehicle_id").shift())
    vehicles = pl.DataFrame({"vehicle_id": map(str, range(len(parts)))})
    return Recording(
        RecordingInfo(site="openacc", name=name),
        frames.with_columns(track=starts.fill_null(True).cum_sum()),
        vehicles.with_columns(driver=pl.Series(drivers or [None] * len(parts), dtype=pl.String)),
    )


_WINDOWS: dict[Trip, pl.DataFrame] = {}


def matches(known: list[Trip], stretches: list[pl.DataFrame], settings: Settings) -> pl.DataFrame:
    for trip in set(known) - set(_WINDOWS):
        windows = encode_recording(as_recording(trip.run, [trip.frames], [trip.driver]), settings).known
        _WINDOWS[trip] = windows.with_columns(vehicle_id="driver")
    drivers = KnownDrivers.fit(pl.concat(_WINDOWS[trip] for trip in known), settings.adapt_fingerprints)
    return identify([as_recording("new", stretches)], drivers, settings)


def methods() -> dict[str, Callable[[list[Trip]], Namer]]:
    def ours(settings: Settings) -> Callable[[list[Trip]], Namer]:
        return lambda known: lambda stretches: matches(known, stretches, settings)["best_match"].to_list()

    def peer(fit: Callable[[list[pl.DataFrame], list[str]], Namer]) -> Callable[[list[Trip]], Namer]:
        return lambda known: fit([trip.frames for trip in known], [trip.driver for trip in known])

    return {
        "fingerprint": ours(Settings()),
        "fingerprint, not adapted": ours(Settings(adapt_fingerprints=False)),
        **({"MiniRocket, ridge": peer(peers.minirocket)} if find_spec("aeon") else {}),
        "ten traits, LDA": peer(peers.traits),
        "context alone, LDA": peer(peers.context),
    }


def asked(held_out: list[Trip], lengths: tuple[int, ...]) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """A row for each stretch, with weights that add up to 1 in a trip and length, and the stretches."""
    cut = [(trip, seconds, trip.stretches(seconds)) for trip in held_out for seconds in lengths]
    rows = [(trip.driver, seconds, 1 / len(parts)) for trip, seconds, parts in cut for _ in parts]
    table = pl.DataFrame(rows, {"driver": pl.String, "seconds": pl.Int64, "weight": pl.Float64}, orient="row")
    return table, [part for _, _, parts in cut for part in parts]


def compare(title: str, each_split: Iterator[Split]) -> None:
    tests = [(known, *asked(held_out, LENGTHS_S)) for known, held_out in each_split if held_out]
    counts = pl.concat(table for _, table, _ in tests).group_by("seconds").agg(pl.col("weight").sum()).sort("seconds")
    chance = np.mean([1 / len({trip.driver for trip in known}) for known, _, _ in tests])
    print(
        f"\n{title}. Chance {chance:.2f};", ", ".join(f"{n:.0f} trips at {seconds} s" for seconds, n in counts.rows())
    )
    for name, fit in methods().items():
        named = pl.concat(table.with_columns(named_as=pl.Series(fit(known)(parts))) for known, table, parts in tests)
        figures = ("{:.2f} ({:.2f} to {:.2f})".format(*accuracy(named.filter(seconds=each))) for each in LENGTHS_S)
        print(f"  {name:<26}", *figures, sep="   ", flush=True)


def strangers(each_split: Iterator[Split]) -> None:
    """Each driver in turn is left out of those known."""
    settings, parts = Settings(), []
    for known, held_out in each_split:
        for left_out in (None, *held_out):
            table, stretches = asked([left_out] if left_out else held_out, (max(LENGTHS_S),))
            if stretches:
                others = [trip for trip in known if not left_out or trip.driver != left_out.driver]
                found = matches(others, stretches, settings).select("best_match", "match_probability", answer="driver")
                parts.append(table.hstack(found).with_columns(stranger=left_out is not None))
    table = pl.concat(parts).with_columns(
        named_as=pl.when(pl.col("answer").is_null()).then("driver").otherwise(pl.lit(""))
    )
    for stranger, whose in ((True, "a stranger's"), (False, "a known driver's")):
        share = "{:.2f} ({:.2f} to {:.2f})".format(*accuracy(table.filter(stranger=stranger)))
        print(f'  "none of them" for {whose} {max(LENGTHS_S)} s: {share}')
    mixed = pl.when("stranger").then(settings.stranger_share).otherwise(1 - settings.stranger_share) * pl.col("weight")
    for low, high in ((0, 0.4), (0.4, 0.7), (0.7, 1)):
        band = table.with_columns(weight=mixed).filter(pl.col("match_probability").is_between(low, high, "right"))
        if band.height:
            given, right = (
                np.average(values, weights=band["weight"])
                for values in (band["match_probability"], band["best_match"] == band["driver"])
            )
            print(f"  {band.height} matches given {low} to {high}: {given:.2f} on average, and {right:.2f} are right")


def cruise(trips: list[Trip]) -> None:
    short = [trip for trip in trips if trip.control == "S"]
    compare("Cruise control, short setting, other orders known", splits(short, Trip.in_other_order))
    long = [trip for trip in trips if trip.control == "L"]
    compare("Cruise control, long setting, other runs known", splits(long, lambda one, other: True))
    strangers(splits(long, lambda one, other: True))


def manual(trips: list[Trip]) -> None:
    by_hand = [trip for trip in trips if trip.control == "manual"]
    compare("Manual, other runs known", splits(by_hand, lambda one, other: True))
    strangers(splits(by_hand, lambda one, other: True))
    compare("Manual, the other order known", splits(by_hand, Trip.in_other_order))
    cars = [trip for trip in trips if trip.control != "manual" and trip.driver in {each.driver for each in by_hand}]
    compare("Manual, the cars known under cruise control", iter([(cars, by_hand)]))


def speed(recordings: list[Recording], folder: Path) -> None:
    frames = [each.frames.with_columns(vehicle_id=each.info.name + pl.col("vehicle_id")) for each in recordings]
    whole = replace(
        recordings[0], frames=pl.concat(frames).with_columns(pl.struct("vehicle_id", "track").rle_id().alias("track"))
    )
    fingerprints(recordings[0], Settings())
    started, cpu = time.perf_counter(), time.process_time()
    seconds = sum(fingerprints(whole, Settings())["seconds"].sum() for _ in range(3))
    rates = seconds / (time.perf_counter() - started), seconds / (time.process_time() - cpu)
    print("\nSeconds of driving encoded: {:,.0f} a second, {:,.0f} a second of CPU time".format(*rates))
    with TemporaryDirectory() as home:
        process(FINGERPRINT, "run", folder, "--until", "fingerprints", "--home", home)
        trip = next(folder.glob("handling*"))
        show("identify, on one run", median(lambda: process(FINGERPRINT, "identify", trip, "--home", home), 3))


def encoders() -> None:
    import torch

    from fingerprint_dag.fingerprints.network import BLOCKS
    from fingerprint_dag.fingerprints.pretraining.batches import batches
    from fingerprint_dag.fingerprints.pretraining.loop import DRIVERS_A_STEP, contrastive_loss, train

    torch.set_num_threads(1)
    unseen = list(islice(batches(np.random.default_rng(1), DRIVERS_A_STEP), 48))
    print(f"\nContrastive loss on unseen simulated drivers after {ENCODER_CPU_S} s of CPU time")
    for block in BLOCKS:
        steps = enumerate(train(block, torch.device("cpu")), 1)
        next(steps)  # which pays for imports
        end = time.process_time() + ENCODER_CPU_S
        count, (encoder, _) = next(step for step in steps if time.process_time() > end)
        with torch.no_grad():
            loss = np.mean([contrastive_loss(encoder(torch.from_numpy(batch.windows))).item() for batch in unseen])
        print(f"  {block:<14}{loss:.3f} in {count} steps", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.identification", description=__doc__)
    parser.add_argument("folder", type=Path, help="runs of OpenACC's ZalaZone campaign")
    sections = ["cruise", "manual", "speed", "encoders"]
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    recordings = [recording for recording, _ in load_recordings([arguments.folder], Settings())]
    run = {
        "cruise": lambda: cruise(read_trips(recordings)),
        "manual": lambda: manual(read_trips(recordings)),
        "speed": lambda: speed(recordings, arguments.folder),
        "encoders": encoders,
    }
    for name in arguments.only:
        run[name]()


if __name__ == "__main__":
    main()
