"""Trips by an Intelligent Driver Model, which the encoder was not trained on, and made-up windows."""

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.known import EncodedPart, KnownTrips
from fingerprint_dag.fingerprints.signals import DIMENSIONS
from fingerprint_dag.fingerprints.tables import COMPARED, WINDOWS, vector_column
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

# Time gap, top acceleration and the lag of the foot.
PEOPLE = {"ada": (0.9, 2.0, 0.3), "bob": (1.5, 0.8, 0.3), "cyd": (1.5, 2.0, 1.0), "dee": (2.6, 1.2, 0.6)}
COLUMNS = {"time": "time", "speed": "speed", "gap": "gap", "pedal": "pedal", "steering": "steering", "brake": "brake"}


def trip(person, seed, seconds=150, speed=14.0):
    time_gap, top, lag = PEOPLE[person]
    random = np.random.default_rng([seed, *person.encode()])
    time = np.arange(round(seconds * 10)) / 10
    waves = np.sin(time[:, None] * random.uniform(0.1, 0.6, 4) + random.uniform(0, 7, 4)).sum(axis=1)
    own, gap, accel, rows = speed, 2 + time_gap * speed, 0.0, []
    for ahead, tremor in zip(speed + min(0.8, speed / 6) * waves, random.normal(0, 0.1, len(time)), strict=True):
        wanted = 2 + max(own * time_gap + own * (own - ahead) / (2 * (1.5 * top) ** 0.5), 0)
        accel += (top * (1 - (own / 45) ** 4 - (wanted / gap) ** 2) + tremor - accel) * 0.1 / lag
        own = max(own + accel / 10, 0)
        gap += (ahead - own) / 10
        rows.append((own, gap))
    return pl.DataFrame(rows, ["speed", "gap"], orient="row").with_columns(time=time)


def recording(*trips, drivers=None):
    """The trips as vehicles 0, 1, 2 and so on of one table, through the real reader."""
    rows = pl.concat(
        (
            each.with_columns(car=index, who=pl.lit(drivers and drivers[index], pl.String))
            for index, each in enumerate(trips)
        ),
        how="diagonal",
    )
    columns = {name: name for name in COLUMNS if name in rows.columns} | {"vehicle": "car"}
    ((found, _),) = load_recordings(
        rows, Settings(map_speed_unit="m/s", column_map=columns | ({"driver": "who"} if drivers else {}))
    )
    return found


def gaussian_windows(seed, drivers=8, trips=4, between=0.12, nuisance=0.0, windows=12):
    """Drivers who differ by `between` in each dimension. With `nuisance`, eight dimensions also vary by trip."""
    random = np.random.default_rng(seed)
    by_trip = np.where(np.arange(DIMENSIONS) < 8, nuisance, 0) + 0.1
    rows = (
        random.normal(0, between, (drivers, 1, 1, DIMENSIONS))
        + random.normal(0, by_trip, (drivers, trips, 1, DIMENSIONS))
        + random.normal(0, 0.3, (drivers, trips, windows, DIMENSIONS))
    )
    driver, run, _ = (each.ravel() for each in np.indices(rows.shape[:3]))
    names = pl.Series([f"driver {each:03}" for each in driver])
    table = pl.select(
        site=pl.lit("track"),
        recording=pl.Series(run).cast(pl.String),
        vehicle_id=names,
        driver=names,
        day=pl.Series(run),
        file=pl.lit("all.csv"),
        rate_hz=5,
        seconds=15 * (windows + 1) / windows,
        signals=pl.lit("gap"),
        fingerprint=vector_column(rows.reshape(-1, DIMENSIONS)),
        context=pl.Series(random.uniform(1, 2, (len(run), 3))),
    )
    return table.with_columns(features="fingerprint").cast(WINDOWS | COMPARED)


def as_known(windows):
    return KnownTrips([EncodedPart(windows.select, recording=None)], Settings())
