"""The built-in fleet: simulated GPS logs of drivers with planted habits, each on routes of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.errors import UsageError
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.sources.files import TRUTH_FILE
from fingerprint_dag.sources.sample.town import YARDS, Floats, Route, Town

FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)  # a Monday
ROUTES_EACH = 4
LOADING = 0.8  # the correlation of each habit with aggressiveness
MOOD = 0.35  # the standard deviation of a driver's habits from one trip to the next
METRES_PER_DEGREE = 111_000  # the town lies in the ocean, near the equator


class Habits(NamedTuple):
    """In standard deviations of all drivers. More is harder, or faster."""

    pulling_away: float
    braking: float
    cornering: float
    speed: float


class Motion(NamedTuple):
    """What a vehicle truly did, frame by frame."""

    place: np.ndarray  # metres east + 1j * metres north
    heading_rad: Floats  # anticlockwise from east, unwrapped
    speed_mps: Floats
    limit_kmh: np.ndarray


@dataclass(frozen=True)
class Fleet:
    """The number of trips changes neither the town, nor the drivers, nor their routes."""

    drivers: int = 12
    trips: int = 160
    minutes: float = 12  # of a usual trip
    weeks: int = 4
    seed: int = 2

    def planted(self) -> pl.DataFrame:
        """Each driver's aggressiveness and habits. `change` is how far the habits move from first day to last."""
        random = np.random.default_rng([self.seed, 0])
        aggressiveness, change, *own = random.normal(size=(2 + len(Habits._fields), self.drivers))
        habits = LOADING * aggressiveness + np.sqrt(1 - LOADING**2) * np.array(own)
        return pl.DataFrame(
            {
                "driver": [f"driver_{number + 1:02}" for number in range(self.drivers)],
                "aggressiveness": aggressiveness,
                **dict(zip(Habits._fields, habits, strict=True)),
                "change": 0.6 * change,
                "motorway_liking": random.random(self.drivers),
            }
        )

    def drives(self) -> Iterator[tuple[str, datetime, Motion]]:
        """Each trip's driver, start and motion. Some drive much more than others, and the last drives once."""
        shared = np.random.default_rng([self.seed, 1])
        town, shares = Town.draw(shared), shared.dirichlet(np.full(self.drivers - 1, 8))
        counts = 1 + np.append(shared.multinomial(self.trips - self.drivers, shares), 0)
        for number, driver in enumerate(self.planted().iter_rows(named=True)):
            random = np.random.default_rng([self.seed, 2, number])
            home = random.choice(YARDS)
            lengths_s = 60 * self.minutes * random.uniform(0.7, 1.3, ROUTES_EACH)
            walks = [town.walk(home, seconds, driver["motorway_liking"], random) for seconds in lengths_s]
            routes = [town.route(walk[::way]) for walk in walks for way in (1, -1)]
            hours = max(12, -(-counts[number] // (5 * self.weeks)))
            slots = np.sort(random.choice(self.weeks * 5 * hours, counts[number], replace=False))
            for trip, slot in enumerate(slots.tolist()):
                (week, weekday), hour = divmod(slot // hours, 5), 7 + 12 * (slot % hours) / hours
                start = FIRST_DAY + timedelta(7 * week + weekday, round(3600 * hour + random.uniform(0, 900)))
                today = driver["change"] * (slot / (self.weeks * 5 * hours) - 0.5) + random.normal(0, MOOD)
                habits = Habits(*(driver[name] + today for name in Habits._fields))
                yield driver["driver"], start, _drive(routes[trip % len(routes)], habits, random)

    def write(self, folder: Path) -> None:
        """A CSV file for each trip, and `truth.csv`: what was planted, and the true rates of events."""
        if not 2 <= self.drivers <= self.trips or self.seed < 0:
            raise UsageError("A fleet needs two drivers or more, a trip for each, and a seed of 0 or more.")
        noise, counts = np.random.default_rng([self.seed, 3]), []
        for driver, start, motion in self.drives():
            with replacing(folder / f"{driver}_{start:%m%d_%H%M%S}.csv") as attempt:
                _log(driver, start, motion, noise).write_csv(attempt, datetime_format="%FT%TZ")
            counts.append({"driver": driver, **true_events(motion)})
        with replacing(folder / TRUTH_FILE) as attempt:
            self.planted().join(true_rates(counts), "driver", maintain_order="left").write_csv(
                attempt, float_precision=4
            )


def true_events(motion: Motion) -> dict[str, float]:
    """The distance, and the spells beyond each default threshold."""
    settings, speed = ObservationSettings(), motion.speed_mps
    accel, sideways = np.gradient(speed) * FRAME_RATE_HZ, np.gradient(motion.heading_rad) * FRAME_RATE_HZ * speed

    def spells(beyond: np.ndarray, shortest_s: float = settings.shortest_event_s) -> int:
        edges = np.flatnonzero(np.diff(beyond, prepend=False, append=False))
        return int((edges[1::2] - edges[::2] >= round(shortest_s * FRAME_RATE_HZ)).sum())

    return {
        "distance_km": speed.sum() / FRAME_RATE_HZ / 1000,
        "hard_braking": spells(-accel > settings.hard_braking_mps2),
        "hard_acceleration": spells(accel > settings.hard_acceleration_mps2),
        "hard_cornering": spells(np.abs(sideways) > settings.hard_cornering_mps2),
        "speeding": spells(speed - motion.limit_kmh / 3.6 > settings.speeding_mps, settings.shortest_speeding_s),
    }


def true_rates(trips: list[dict]) -> pl.DataFrame:
    """By driver, from the `true_events` of their trips."""
    totals = pl.DataFrame(trips).group_by("driver", maintain_order=True).sum()
    rates = pl.exclude("driver", "distance_km") / pl.col("distance_km")
    return totals.select("driver", "distance_km", rates.name.suffix("_per_km"))


def _drive(route: Route, habits: Habits, random: np.random.Generator) -> Motion:
    """The quickest speed profile that the road, the day's traffic and the driver's habits allow."""
    step = np.gradient(route.place)
    step_m, heading, points = np.abs(step), np.unwrap(np.angle(step)), np.arange(len(step))
    limit = route.limit_kmh / 3.6

    def wander(every_m: int) -> Floats:
        knots = np.arange(0, len(points) + every_m, every_m)
        return np.interp(points, knots, random.normal(size=len(knots)))

    def manoeuvres(usual_mps2: float, habit: float, spread: float) -> Floats:
        """Another value for each junction, which holds from halfway to the one before."""
        values = usual_mps2 * np.exp(spread * (habit + random.normal(size=len(route.stop_lines) + 1)))
        return values[np.searchsorted((route.stop_lines[1:] + route.stop_lines[:-1]) / 2, points)]

    congestion = random.beta(1, 3)
    traffic = limit * np.maximum(1.5 - 1.1 * congestion + 0.25 * wander(1500) + 0.3 * congestion * wander(120), 0.12)
    chosen = limit * (1.05 + 0.08 * habits.speed + 0.05 * wander(400))
    curvature = np.abs(np.gradient(heading)) / step_m + 1e-9
    ceiling = np.minimum.reduce([traffic, chosen, np.sqrt(manoeuvres(3.2, habits.cornering, 0.2) / curvature)])
    stops = route.stop_lines[random.random(len(route.stop_lines)) < route.stop_chance * (0.8 + congestion)]
    ceiling[[0, *stops, -1]] = 0

    braking, pulling = manoeuvres(1.7, habits.braking, 0.22), manoeuvres(2.1, habits.pulling_away, 0.2)
    surprises = random.random(len(route.hazard)) < 0.025 * route.hazard * np.exp(0.5 * habits.braking)
    for point in route.stop_lines[surprises]:
        ceiling[point] *= random.uniform(0, 0.3)
        braking[point - 120 : point + 1] = random.uniform(3.5, 5.5)

    speed = _reachable(ceiling[::-1], (np.minimum(braking, 7) * step_m)[::-1])[::-1]
    fading = 1 / (1 + (_reachable(speed, pulling * step_m) / 14) ** 2)  # an engine pulls less at speed
    speed = _reachable(speed, np.minimum(pulling, 4.5) * fading * step_m)

    # Each point is reached and then left, which at a stop is later.
    waits_s = np.zeros(len(points))
    waits_s[stops], waits_s[[0, -1]] = np.minimum(2 + random.exponential(18, len(stops)), 90), 4
    left = (np.append(0, 2 * step_m[1:] / (speed[1:] + speed[:-1])) + waits_s).cumsum()
    moments = np.column_stack([left - waits_s, left]).ravel()
    time = np.arange(0, left[-1], 1 / FRAME_RATE_HZ)
    pedal = np.hanning(15) / np.hanning(15).sum()  # nobody changes their acceleration at once
    at, speed = (
        np.convolve(np.pad(np.interp(time, moments, each.repeat(2)), len(pedal) // 2, "edge"), pedal, "valid")
        for each in (points, speed)
    )
    place = np.interp(at, points, route.place)
    return Motion(place, np.interp(at, points, heading), speed, route.limit_kmh[at.round().astype(int)])


def _reachable(ceiling: Floats, gain: Floats) -> Floats:
    """The highest speeds under the ceiling whose square rises by at most twice the `gain` from point to point."""
    total = 2 * gain.cumsum()
    return np.sqrt(np.maximum(total + np.minimum.accumulate(ceiling**2 - total), 0))


def _log(driver: str, start: datetime, motion: Motion, random: np.random.Generator) -> pl.DataFrame:
    """What a receiver gives once a second: fixes that drift by metres, a better speed and heading, and lost rows."""
    place, heading, speed, limit_kmh = (each[::FRAME_RATE_HZ] for each in motion)
    size, drift = len(speed), np.exp(-np.arange(120) / 30)
    error = random.normal(size=(size + len(drift) - 1, 2)) @ [1, 1j]
    place = place + 0.6 * np.convolve(error, drift, "valid") + random.normal(0, 0.2, (size, 2)) @ [1, 1j]
    log = pl.DataFrame(
        {
            "time": pl.datetime_range(start, start + timedelta(seconds=size - 1), "1s", eager=True),
            "latitude": (1 + place.imag / METRES_PER_DEGREE).round(6),
            "longitude": (-30 + place.real / METRES_PER_DEGREE).round(6),
            "speed_kmh": (3.6 * np.abs(speed + (speed > 0.1) * random.normal(0, 0.1, size))).round(1),
            "heading": (90 - np.degrees(heading + random.normal(0, 0.1, size) / np.maximum(speed, 1))).round(1) % 360,
            "speed_limit_kmh": limit_kmh,
        }
    )
    kept = random.random(size) > 0.003
    return log.filter(kept).with_columns(pl.col("heading").round(1), simulated_driver=pl.lit(driver))
