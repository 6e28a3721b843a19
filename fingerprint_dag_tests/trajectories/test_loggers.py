"""However a logger writes a drive, and however its trips are filed, the result is the same."""

import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import SCORE, fit_reference
from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_all, saved
from fingerprint_dag_tests.trajectories.drives import (
    BRAKING_MPS2,
    BRAKING_S,
    DISTANCE_KM,
    GPS,
    SECONDS,
    drive,
    during,
    held,
    logged,
    seen,
    stop_and_go,
)

BEFORE_MIDNIGHT_MS = 1000 * int(datetime(2024, 5, 31, 23, 59, tzinfo=UTC).timestamp())
MILLISECONDS = (pl.col("time") * 1000).round().cast(pl.Int64)
MOMENT = (MILLISECONDS + BEFORE_MIDNIGHT_MS).cast(pl.Datetime("ms"))
CLOCKS = {
    "seconds": pl.col("time").round(3),
    "uptime": (pl.col("time") + 3e6).round(3),
    "Unix milliseconds": MILLISECONDS + BEFORE_MIDNIGHT_MS,
    "ISO": MOMENT.dt.to_string("%FT%T%.3fZ"),
    "day first": MOMENT.dt.to_string("%d/%m/%Y %T%.3f"),
    "time of day": MOMENT.dt.to_string("%T%.3f"),
}
UNITS = {"m/s": 1, "km/h": 3.6, "mph": 1 / 0.44704, "knots": 3600 / 1852}


@st.composite
def loggers(draw):
    """A log of the drive, its settings, and whether it leaves the unit of its speed open."""
    rate_hz, jitter = draw(st.sampled_from([1, 2, 4, 8.3, 10, 25])), draw(st.sampled_from([0, 0.2]))
    steps = np.arange(round(SECONDS * rate_hz) + 1)
    table = drive((steps + np.random.default_rng(draw(st.integers(0, 99))).uniform(0, jitter, len(steps))) / rate_hz)
    sensors = draw(st.sampled_from([[["speed"]], [GPS], [["speed"], GPS], [["speed"], GPS, ["accel"]]]))
    for place, columns in enumerate(sensors):
        table = held(table, columns, draw(st.sampled_from([0.01, 0.3, 0.5, 1])), repeated=draw(st.booleans()))
        # Each sensor drops out once, and one that is alone not while the car brakes.
        start_s = draw(st.integers(5, 45) if len(sensors) == 1 else st.integers(5 + 40 * place, 35 + 40 * place))
        table = during(table, start_s, start_s + draw(st.integers(0, 7)), **dict.fromkeys(columns))
    table = table.filter(
        ~pl.col("time").is_between(pause_s := draw(st.integers(125, 135)), pause_s + draw(st.integers(0, 6)))
    )
    unit, stated_in = draw(st.sampled_from(list(UNITS))), draw(st.sampled_from(["header", "settings", None]))
    table = table.with_columns(
        (pl.col("speed") * UNITS[unit]).round(draw(st.sampled_from([0, 2])) if unit != "m/s" else 2),
        pl.col(GPS).round(7),
        pl.col("accel") + draw(st.sampled_from([0, 1.5])),
        time=CLOCKS[draw(st.sampled_from(list(CLOCKS)))],
    ).select("time", *(name for columns in sensors for name in columns))
    options = {"column_map": {name: name for name in table.columns}}
    if stated_in == "settings":
        options["map_speed_unit"] = unit
    unknown = "speed" in table and stated_in is None and not (unit == "m/s" and "latitude" in table)
    return table.rename({"speed": f"speed ({unit})"} if stated_in == "header" else {}, strict=False), options, unknown


@settings(max_examples=60)
@given(loggers())
def test_any_logger_gives_the_same_distance_and_events_or_a_refusal_with_the_cause(logger):
    table, options, unit_unknown = logger
    if unit_unknown:
        with pytest.raises(InputError, match=r"nothing states the unit .* map_speed_unit"):
            load_all(table, **options)
        return
    ((recording, _),) = load_all(table, **options)
    observed = observe(recording, Settings())
    (vehicle,), (event,) = observed.vehicles.to_dicts(), observed.events.to_dicts()
    assert recording.frames["track"].n_unique() == 1
    assert vehicle["distance_km"] == pytest.approx(DISTANCE_KM, rel=0.02)
    assert event["kind"] == "hard_braking"
    assert (event["start_frame"] - vehicle["first_frame"]) / 10 == pytest.approx(BRAKING_S, abs=1.5)
    assert event["peak"] == pytest.approx(BRAKING_MPS2, rel=0.3)


NOISE = np.random.default_rng(0).normal(size=SECONDS * 10 + 1)
TRIPS = {  # with a leader that cuts in, and with a noisy radar that must not hide it
    "a": logged(10).with_columns(gap=12 - 3.0 * (pl.col("time") > 30)),
    "b": held(logged(10), ["speed", *GPS], 1).with_columns(pl.col("longitude") + 40, gap=40 + NOISE / 2),
    "c": during(logged(1), 20, 25, speed=-1).with_columns(pl.lit(None, pl.Float64).alias(name) for name in GPS),
    "d": stop_and_go(0, 400, 200),
}


def results(source, **ids):
    column_map = {name: name for name in ("time", "speed", "gap", *GPS)} | ids
    recordings = [recording for recording, _ in load_all(source, column_map=column_map, map_speed_unit="m/s")]
    observed = [observe(recording, Settings()) for recording in recordings]
    tables = (
        [each.table().drop("track", "rate_hz") for each in recordings],
        [each.events for each in observed],
        [each.vehicles.drop("file") for each in observed],
    )
    trip = pl.col("vehicle_id").str.extract(r"(\w(#\d)?)$")
    return [pl.concat(each).drop("recording").with_columns(trip).sort(trip, maintain_order=True) for each in tables]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trips")
    return [
        saved(pl.concat([TRIPS["a"][:0], table], how="diagonal_relaxed"), folder / f"{name}.csv")
        for name, table in TRIPS.items()
    ]


@pytest.mark.parametrize("form", ["vehicle", "recording", "zip"])
def test_trips_give_the_same_results_as_one_table_with_an_id_or_zipped(form, files, tmp_path):
    if form == "zip":
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for file in files:
                archive.write(file, file.name)
    else:
        tables = (table.with_columns(id=pl.lit(name)) for name, table in TRIPS.items())
        saved(pl.concat(tables, how="diagonal_relaxed"), tmp_path / "all.csv")
    expected = results(files)
    assert (expected[1].filter(kind="hard_braking").height, expected[2].height) == (3, 5)
    for found, wanted in zip(results(tmp_path, **({} if form == "zip" else {form: "id"})), expected, strict=True):
        assert_frame_equal(found, wanted)


def test_a_vehicle_whose_log_is_unusable_stops_no_other():
    table = pl.concat([logged(1).with_columns(id=1), logged(1).gather_every(5).with_columns(id=2)])
    column_map = {"vehicle": "id", "time": "time", "speed": "speed"}
    ((recording, quality),) = load_all(table, column_map=column_map, map_speed_unit="m/s")
    assert recording.frames["vehicle_id"].unique().to_list() == ["1"]
    assert "too coarse" in quality.filter(measure="dropped_unusable")["note"].item()


@pytest.mark.parametrize("parked_s", [(120, 0), (0, 120), (600, 600)])
def test_parking_changes_no_trips_score(parked_s):
    def trip(pace, before_s=0, after_s=0):
        speed = np.r_[
            np.zeros(before_s), (12 + 4 * pace) * np.sin(np.arange(121) * np.pi / 120) ** pace, np.zeros(after_s)
        ]
        table = pl.DataFrame({"time": np.arange(len(speed)) - before_s + 600, "speed": speed, "gap": 4 + pace * speed})
        ((recording, _),) = load_all(table, column_map={name: name for name in table.columns}, map_speed_unit="m/s")
        return observe(recording, Settings())

    reference = fit_reference([trip(pace) for pace in np.linspace(0.7, 1.5, 12)], Settings())
    plain, parked = (reference.describe(each).row(0, named=True) for each in (trip(1), trip(1, *parked_s)))
    assert parked[SCORE] == pytest.approx(plain[SCORE], abs=1)
    # One second at each parked end stays, which shows the car at rest.
    assert parked["duration_s"] == pytest.approx(plain["duration_s"] + np.count_nonzero(parked_s))


def polled(shortest_s, longest_s, seed):
    time = np.random.default_rng(seed).uniform(shortest_s, longest_s, int(SECONDS / shortest_s)).cumsum()
    return np.append(0, time[time < SECONDS])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("steps_s", [(0.05, 0.2), (0.1, 0.15), (0.3, 0.5)])
def test_fixes_polled_unevenly_under_whole_seconds_feign_no_braking(steps_s, seed):
    _, observed, _ = seen(drive(polled(*steps_s, seed)).with_columns(pl.col("time").floor()), *GPS)
    measured = observed.vehicles["hard_braking_per_km"].item() is not None
    assert (observed.events["start_frame"] / 10).to_list() == pytest.approx([BRAKING_S] * measured, abs=2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("steps_s", [(0.05, 0.2), (0.1, 0.9), (0.5, 1.5)])
def test_a_speed_polled_unevenly_under_whole_seconds_splits_no_braking(steps_s, seed):
    _, observed, _ = seen(drive(polled(*steps_s, seed)).with_columns(pl.col("time").floor()), "speed")
    assert (observed.events["start_frame"] / 10).to_list() == pytest.approx([BRAKING_S], abs=2)


@pytest.mark.parametrize("steps_s", [(0.7, 0.8), (1, 1.1), (0.9, 1.3)])
def test_a_logger_out_of_step_with_its_receiver_keeps_the_distance(steps_s):
    time = polled(*steps_s, 0)
    _, observed, _ = seen(drive(np.floor(time)).with_columns(time=time), *GPS)
    (vehicle,) = observed.vehicles.to_dicts()
    start_m, end_m = drive(np.array([vehicle["first_frame"], vehicle["last_frame"]]) / 10)["distance"]
    assert vehicle["duration_s"] > SECONDS - 6
    assert 1000 * vehicle["distance_km"] == pytest.approx(end_m - start_m, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_barely_outpace_a_speedometer_do_not_sharpen_a_braking(seed):
    time = polled(0.7, 0.8, seed)
    _, observed, _ = seen(drive(np.floor(time)).with_columns(time=time), "speed")
    assert observed.events["peak"].to_list() == pytest.approx([BRAKING_MPS2], rel=0.15)


def test_braking_is_not_measured_by_a_logger_that_skips_most_of_the_drive():
    _, observed, _ = seen(logged(1).filter(pl.col("time") % 10 < 4), "speed")
    assert observed.vehicles["hard_braking_per_km"].item() is None


@pytest.mark.parametrize(("end_s", "tracks", "duration_s"), [(145, 2, SECONDS - 66), (np.inf, 1, 79)])
def test_a_long_zero_for_no_reading_is_no_standstill(end_s, tracks, duration_s):
    recording, observed, _ = seen(during(logged(1), 80, end_s, speed=0), "speed")
    assert recording.frames["speed_mps"].min() > 5
    assert recording.frames["track"].n_unique() == tracks
    assert observed.vehicles["duration_s"].item() == pytest.approx(duration_s, abs=0.5)


def test_signals_that_take_turns_in_one_column_are_refused_even_if_their_values_are_close():
    table = logged(4).select("time", speed=pl.when(pl.int_range(pl.len()) % 2 == 0).then("speed").otherwise(18))
    with pytest.raises(InputError, match="another signal"):
        seen(table, "speed")


def test_cars_whose_fixes_take_turns_are_not_read_as_one():
    table = logged(3).with_columns(pl.col("latitude") + pl.int_range(pl.len()) % 3 / 100)
    with pytest.raises(InputError, match="map `vehicle`"):
        seen(table, *GPS)
