"""Every figure of identification in docs/evidence.md, beside MiniRocket and plain statistics on the same splits.

python -m benchmarks.identification DATA_FOLDER [--only chicago flags cruise manual rates speed] [--methods NAME ...]

The folder holds `openacc`, `chicago` and `curitiba`.
MiniRocket is aeon's: `pip install aeon`. Without it, its row is left out.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import identification_peers as peers
from benchmarks.harness import FINGERPRINT, median, process, show
from fingerprint_dag.fingerprints.encoding import fingerprints
from fingerprint_dag.fingerprints.identification import KnownDrivers, identify
from fingerprint_dag.fingerprints.known import EncodedPart, KnownTrips
from fingerprint_dag.fingerprints.signals import SHORTEST_S
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.validation import accuracy, verification
from fingerprint_dag.fingerprints.weights import FOLLOWERS_ENCODER, SHIPPED, Weights
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

SETTINGS = Settings()
CHICAGO = Settings(column_map={"time": "timestamp", "speed": "speed_mph"}, name_pattern="{driver}/*")
CURITIBA = Settings(column_map={"time": "PR", "date": "DAY_CORRIGIDO", "speed": "SPD_KMH", "driver": "DRIVER"})
TUNED_ON = ("4033363_3", "4108468_1", "4109114_1", "4112082_1")  # every other one of Chicago's cars with several days
LENGTHS_S = (60, 150)
MOVING = pl.col("speed_mps") > 0.5
FOLLOWING = (pl.col("speed_mps") > 2) & (pl.col("gap_m") < 100) & pl.col("leader_speed_mps").is_not_null()


@dataclass(frozen=True, eq=False)
class Trip:
    run: str
    driver: str
    frames: pl.DataFrame
    rate_hz: float = FRAME_RATE_HZ
    control: str = "manual"  # or the cruise control's distance setting
    places: dict[str, int] = field(default_factory=dict)  # of the run's cars in the platoon

    def in_other_order(self, other: "Trip") -> bool:
        """A car that leaves the platoon moves those behind it up by one place, which is no other order."""
        return any(abs(place - other.places.get(car, place)) > 1 for car, place in self.places.items())

    def stretches(self, seconds: int) -> list["Trip"]:
        """Of the log, with any waits in it. One that is mostly waiting is left out."""
        size = seconds * FRAME_RATE_HZ
        parts = (
            self.frames.slice(start, size) for start in range(0, self.frames.height - size + 1, max(size // 5, 300))
        )
        return [replace(self, frames=part) for part in parts if part.select(MOVING.mean()).item() >= 0.5]

    def at_1_hz(self) -> "Trip":
        logged = pl.when(pl.col("frame") % FRAME_RATE_HZ == 0)
        names = ("speed_mps", "gap_m", "leader_speed_mps")
        frames = self.frames.with_columns(logged.then(name).interpolate().alias(name) for name in names)
        return replace(self, frames=frames.drop_nulls(names), rate_hz=1)


Split = tuple[list[Trip], list[Trip]]  # known, and held out
Scorer = Callable[[list[Trip]], np.ndarray]  # (stretch, known driver in order of name)
Method = Callable[[list[Trip]], Scorer]


def logged_trips(folder: Path, settings: Settings) -> list[Trip]:
    """Each trip's `run` is its day."""
    trips = []
    for recording, _ in load_recordings(sorted(folder.glob("**/*.csv*")), settings):
        for vehicle, driver in recording.vehicles.select("vehicle_id", "driver").rows():
            frames = recording.frames.filter(vehicle_id=vehicle)
            if frames.select(MOVING.sum()).item() > 1.1 * SHORTEST_S * FRAME_RATE_HZ:
                trips.append(Trip(str(recording.info.naive_s), driver, frames, recording.info.rate_hz))
    return trips


def by_day(trips: list[Trip]) -> Iterator[Split]:
    """Each day of each driver who has several, in turn. Different drivers' days are held out side by side."""
    days = {trip.driver: sorted({each.run for each in trips if each.driver == trip.driver}) for trip in trips}
    for number in range(max(map(len, days.values()))):
        out = [trip for trip in trips if len(days[trip.driver]) > 1 and days[trip.driver].index(trip.run) == number]
        yield [trip for trip in trips if trip not in out], out


def read_trips(recordings: list[Recording]) -> list[Trip]:
    """The following of those on the handling track who have a minute of it."""
    trips = []
    for recording in (each for each in recordings if each.info.name.startswith("handling")):
        places = dict(recording.vehicles.select("driver", pl.col("platoon_place").cast(int)).rows())
        for car in recording.vehicles.iter_rows(named=True):
            frames = recording.frames.filter(FOLLOWING, vehicle_id=car["vehicle_id"])
            control = "manual" if car["acc"] == "0" else car["distance_setting"]
            if frames.height >= min(LENGTHS_S) * FRAME_RATE_HZ:
                trips.append(Trip(recording.info.name, car["driver"], frames, control=control, places=places))
    return trips


def splits(trips: list[Trip], known: Callable[[Trip, Trip], bool], pool: list[Trip] | None = None) -> Iterator[Split]:
    """Each run in turn is held out. Only its drivers who are known are asked for."""
    for run in sorted({trip.run for trip in trips}):
        held_out = [trip for trip in trips if trip.run == run]
        others = [trip for trip in pool or trips if trip.run != run and known(trip, held_out[0])]
        yield others, [trip for trip in held_out if trip.driver in {other.driver for other in others}]


def as_recording(trips: list[Trip]) -> Recording:
    """Each is a vehicle, whose track breaks wherever frames were left out."""
    ids = list(map(str, range(len(trips))))
    frames = pl.concat(trip.frames.with_columns(vehicle_id=pl.lit(each)) for each, trip in zip(ids, trips, strict=True))
    starts = (pl.col("frame").diff() != 1) | (pl.col("vehicle_id") != pl.col("vehicle_id").shift())
    return Recording(
        RecordingInfo(site="", name=f"{trips[0].run} {id(trips[0])}", rate_hz=trips[0].rate_hz),
        frames.with_columns(track=starts.fill_null(True).cum_sum()),
        pl.DataFrame({"vehicle_id": ids, "driver": [trip.driver for trip in trips], "file": trips[0].run}),
    )


@cache
def encoded(trip: Trip, weights: Weights) -> EncodedPart:
    return KnownTrips.of([as_recording([trip])], SETTINGS, weights).parts[0]


def knowing(trips: list[Trip], adapted: bool = True, weights: Weights = SHIPPED) -> KnownDrivers:
    return KnownDrivers.of(KnownTrips([encoded(trip, weights) for trip in trips], SETTINGS, weights), adapted)


def ours(trips: list[Trip], adapted: bool = True, weights: Weights = SHIPPED) -> Scorer:
    known = knowing(trips, adapted, weights)

    def score(stretches: list[Trip]) -> np.ndarray:
        asked = KnownTrips.of([as_recording(stretches)], SETTINGS, weights)
        new, matcher = Trips.of(asked.on(basis := asked.usual_basis()), "features"), known.matcher(basis)
        return matcher.log_odds(matcher.gallery.likeness(new.rows, new.seconds))

    return score


def peer(fit: peers.Fit, known: list[Trip]) -> Scorer:
    score = fit([trip.frames for trip in known], [trip.driver for trip in known])
    return lambda stretches: score([trip.frames for trip in stretches])


METHODS: dict[str, Method] = {
    "fingerprint": ours,
    "unadapted": partial(ours, adapted=False),
    "followers' encoder": partial(ours, weights=FOLLOWERS_ENCODER),
    **({"MiniRocket": partial(peer, peers.minirocket)} if find_spec("aeon") else {}),
    "statistics": partial(peer, peers.statistics),
    "context": partial(peer, peers.context),
}


def asked(held_out: list[Trip], lengths: tuple[int, ...]) -> tuple[pl.DataFrame, list[Trip]]:
    """A row for each stretch, with weights that add up to 1 in a trip and length, and the stretches."""
    cut = [(trip, seconds, trip.stretches(seconds)) for trip in held_out for seconds in lengths]
    rows = [(trip.driver, seconds, 1 / len(parts)) for trip, seconds, parts in cut for _ in parts]
    table = pl.DataFrame(rows, {"driver": pl.String, "length": pl.Int64, "weight": pl.Float64}, orient="row")
    return table, [part for _, _, parts in cut for part in parts]


def scored(method: Method, known: list[Trip], table: pl.DataFrame, stretches: list[Trip]) -> pl.DataFrame:
    names, scores = np.unique([trip.driver for trip in known]), method(known)(stretches)
    is_own = names == table["driver"].to_numpy()[:, None]
    # As many false claims for each, though not every split knows as many drivers.
    false = scores[~is_own].reshape(len(scores), -1)[:, np.arange(840) % (len(names) - 1)]
    return table.with_columns(named_as=names[scores.argmax(axis=1)], true=scores[is_own], false=false)


def compare(title: str, each_split: Iterator[Split], lengths: tuple[int, ...] = LENGTHS_S) -> None:
    tests = [(known, *asked(held_out, lengths)) for known, held_out in each_split if held_out]
    print(f"\n{title}. Chance {np.mean([1 / len({trip.driver for trip in known}) for known, _, _ in tests]):.2f}")
    for name, method in METHODS.items():
        named = pl.concat(scored(method, *test) for test in tests if test[2])
        tuned_on = pl.col("driver").is_in(TUNED_ON)
        halves = {"all": named, "tuned on": named.filter(tuned_on), "others": named.filter(~tuned_on)}
        for half, rows in halves.items() if halves["tuned on"].height else [("", named)]:
            for (seconds,), part in rows.sort("length").group_by("length", maintain_order=True):
                auc, errors = verification(part)
                print(
                    f"  {name:<20}{half:<10}{seconds:>4} s {part['weight'].sum():>4.0f} trips   named",
                    "{:.2f} ({:.2f} to {:.2f})".format(*accuracy(part)),
                    f"  AUC {auc.value:.3f}   equal error rate {errors:.2f}",
                    flush=True,
                )


def flags(title: str, each_split: Iterator[Split], lengths: tuple[int, ...]) -> None:
    """`identify` on held-out trips, whole (0 s) and in stretches: each under its own name, and under another's."""
    parts, random = [], np.random.default_rng(0)
    for known, held_out in each_split:
        table, stretches = asked(held_out, lengths)
        table = table.vstack(pl.DataFrame([(trip.driver, 0, 1.0) for trip in held_out], table.schema, orient="row"))
        drivers, trips = knowing(known), [*stretches, *held_out]
        others = [replace(trip, driver=str(random.choice(sorted({*drivers.names} - {trip.driver})))) for trip in trips]
        for honest, claimed in ((True, trips), (False, others)):
            found = identify([as_recording(claimed)], drivers, SETTINGS).select("claimed_probability", "doubtful")
            parts.append(table.hstack(found).with_columns(honest=honest))
    table = pl.concat(parts).drop_nulls()
    print(f"\n{title}: flagged, of true and of false claims")
    for (seconds,), part in table.sort("length").group_by("length", maintain_order=True):
        shares = (_mean(part.filter(honest=honest), "doubtful") for honest in (True, False))
        print(f"  {seconds:>4} s {part['weight'].sum() / 2:>4.0f} trips", *(f"{each:.3f}" for each in shares))
    _calibration(table, "claimed_probability", "honest")


def strangers(each_split: Iterator[Split]) -> None:
    """Each driver in turn is left out of those known."""
    parts = []
    for known, held_out in each_split:
        for left_out in (None, *held_out):
            table, stretches = asked([left_out] if left_out else held_out, (max(LENGTHS_S),))
            if stretches:
                others = knowing([trip for trip in known if not left_out or trip.driver != left_out.driver])
                found = identify([as_recording(stretches)], others, SETTINGS).rename({"driver": "answer"})
                parts.append(table.hstack(found).with_columns(stranger=left_out is not None))
    table = pl.concat(parts).with_columns(
        named=pl.col("answer").is_not_null(), right=pl.col("best_match") == pl.col("driver")
    )
    for stranger, whose in ((True, "a stranger's"), (False, "a known driver's")):
        print(f"  a name is given to {whose} {max(LENGTHS_S)} s: {_mean(table.filter(stranger=stranger), 'named'):.2f}")
    share = pl.when("stranger").then(SETTINGS.stranger_share).otherwise(1 - SETTINGS.stranger_share)
    _calibration(table.with_columns(pl.col("weight") * share), "match_probability", "right")


def _calibration(table: pl.DataFrame, probability: str, right: str) -> None:
    for low, high in ((0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1)):
        if (band := table.filter(pl.col(probability).is_between(low, high, "right"))).height:
            print(
                f"  {band.height} given {_mean(band, probability):.2f} on average: {_mean(band, right):.2f} are right"
            )


def _mean(table: pl.DataFrame, column: str) -> float:
    return float(np.average(table[column], weights=table["weight"]))


def any_run(one: Trip, other: Trip) -> bool:
    return True


def cruise(trips: list[Trip]) -> None:
    short, long = ([trip for trip in trips if trip.control == setting] for setting in "SL")
    compare("Cruise control, short setting, other orders known", splits(short, Trip.in_other_order))
    compare("Cruise control, long setting, other runs known", splits(long, any_run))
    strangers(splits(long, any_run))


def manual(trips: list[Trip]) -> None:
    by_hand = [trip for trip in trips if trip.control == "manual"]
    compare("Manual, other runs known", splits(by_hand, any_run))
    strangers(splits(by_hand, any_run))
    flags("Manual", splits(by_hand, any_run), LENGTHS_S)
    compare("Manual, the other order known", splits(by_hand, Trip.in_other_order))
    cars = [trip for trip in trips if trip.control != "manual" and trip.driver in {each.driver for each in by_hand}]
    compare("Manual, the cars known under cruise control", iter([(cars, by_hand)]))


def rates(trips: list[Trip]) -> None:
    by_hand = [trip for trip in trips if trip.control == "manual"]
    for title, slowed in (("10 Hz", lambda trip: trip), ("1 Hz", Trip.at_1_hz)):
        found = pl.concat(
            identify([as_recording(list(map(slowed, held_out)))], knowing(known), SETTINGS)
            for known, held_out in splits(by_hand, any_run)
        )
        named = (found["driver"] == found["claimed_driver"]).sum()
        print(f"Known at 10 Hz, whole trips at {title}: {named} of {found.height} are named")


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.identification", description=__doc__)
    parser.add_argument("folder", type=Path)
    sections = ["chicago", "flags", "cruise", "manual", "rates", "speed"]
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    arguments = parser.parse_args()
    for name in set(METHODS).difference(arguments.methods):
        del METHODS[name]
    platoons = cache(lambda: [each for each, _ in load_recordings([arguments.folder / "openacc"], SETTINGS)])
    chicago = cache(lambda: logged_trips(arguments.folder / "chicago", CHICAGO))

    def all_flags() -> None:
        flags("Chicago", by_day(chicago()), (60, 300))
        flags("Curitiba", by_day(logged_trips(arguments.folder / "curitiba", CURITIBA)), (60, 300))

    run = {
        "chicago": lambda: compare("Chicago, other days known", by_day(chicago()), (300,)),
        "flags": all_flags,
        "cruise": lambda: cruise(read_trips(platoons())),
        "manual": lambda: manual(read_trips(platoons())),
        "rates": lambda: rates(read_trips(platoons())),
        "speed": lambda: speed(platoons(), arguments.folder / "openacc"),
    }
    for name in arguments.only:
        run[name]()


if __name__ == "__main__":
    main()
