"""Hard acceleration, hard cornering and speeding, on drives in closed form and on real logs."""

import numpy as np
import polars as pl
import pytest

from benchmarks.peers.trip_loop import events_of, frames_beyond
from fingerprint_dag import api
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.observation.speeding import Speeding
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_all
from fingerprint_dag_tests.trajectories.drives import DEGREE_M, GPS, seen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def drive(speed, sideways=0.0, rate_hz=1):
    """Two minutes, from a speed and a sideways acceleration that are numbers or functions of time."""
    time = np.arange(12_000) / 100
    speed, sideways = (each(time) if callable(each) else np.full(len(time), each) for each in (speed, sideways))
    heading = (sideways / speed).cumsum() / 100
    place = (speed * np.exp(1j * heading)).cumsum() / 100
    columns = {"time": time, "speed": speed, "lateral_accel": sideways, "yaw_rate": np.degrees(sideways / speed)}
    columns |= {"latitude": 30 + place.real / DEGREE_M[0], "longitude": 9 + place.imag / DEGREE_M[1]}
    return pl.DataFrame(columns | {"heading": np.degrees(heading) % 360}).gather_every(100 // rate_hz)


def bend(size):
    return lambda time: size * ((time >= 60) & (time < 66))


@pytest.mark.parametrize("rate_hz", [1, 10])
@pytest.mark.parametrize("witness", [GPS, ["heading"], ["yaw_rate"], ["lateral_accel"]], ids=str)
def test_a_bend_is_one_event_by_any_witness(witness, rate_hz):
    table = drive(15.0, bend(-5), rate_hz).with_columns(pl.col("lateral_accel") + 1)
    observed = seen(table, "speed", *witness)[1]
    (event,) = observed.events.to_dicts()
    assert (event["kind"], event["peak"]) == ("hard_cornering", pytest.approx(5, rel=0.04))
    assert (event["start_frame"] / 10, event["duration_s"]) == pytest.approx((60, 6), abs=1.5)
    assert observed.vehicles["hard_cornering_per_km"].item() == pytest.approx(1 / 1.8, rel=0.02)
    assert seen(drive(15.0, bend(3.6), rate_hz), "speed", *witness)[1].vehicles["hard_cornering_per_km"].item() == 0


def test_a_wrong_heading_is_no_corner_and_a_missing_or_dead_sensor_measures_none():
    table = drive(15.0).with_columns(heading=pl.when(time=60).then(40).otherwise(0))
    assert seen(table, "speed", "heading")[1].vehicles["hard_cornering_per_km"].item() == 0
    for columns in ([], ["lateral_accel"]):
        assert seen(table, "speed", *columns)[1].vehicles["hard_cornering_per_km"].item() is None


def test_one_hard_acceleration_with_a_lull_is_one_event():
    table = drive(lambda time: np.interp(time, [50, 52, 53, 55], [5, 13, 15.5, 22.5]))
    (event,) = seen(table, "speed")[1].events.to_dicts()
    assert (event["kind"], event["peak"]) == ("hard_acceleration", pytest.approx(4))
    assert event["duration_s"] == pytest.approx(5, abs=0.2)


def test_a_change_of_speed_that_equals_the_threshold_is_no_event():
    speed = pl.Series([start + 10.8 * min(second, 3) for start in (20.1, 30.7, 41.3, 52.9) for second in range(30)])
    table = pl.DataFrame({"time": range(120), "vehicle": np.arange(120) // 30, "speed": speed / 3.6})
    column_map = {name: name for name in table.columns}
    assert api.events(table, column_map=column_map, map_speed_unit="m/s").is_empty()
    assert api.events(table, column_map=column_map, map_speed_unit="m/s", hard_acceleration_mps2=2.999).height == 4


def test_speeding_is_a_rate_over_the_distance_whose_limit_is_known():
    limit = pl.when(pl.col("time") < 30).then(16.1).when(pl.col("time") < 60).then(17.3)
    observed = seen(drive(20.0).with_columns(speed_limit=limit), "speed", "speed_limit")[1]
    (event,), (trip,) = observed.events.to_dicts(), observed.vehicles.to_dicts()
    assert (event["kind"], event["peak"], event["duration_s"]) == ("speeding", pytest.approx(3.9), 29.5)
    assert (trip["speeding_distance_km"], trip["speeding_per_km"]) == pytest.approx((1.2, 1 / 1.2), rel=0.03)


def on_one_road(**speeds):
    """A trip for each keyword. Its first letter is the driver, and a negative speed drives the other way."""
    trips = []
    for name, speed in speeds.items():
        table = drive(float(abs(speed))).select(
            "time", *GPS, speed_mps="speed", trip=pl.lit(name), driver=pl.lit(name[0])
        )
        trips.append(table.with_columns(pl.col("latitude").reverse()) if speed < 0 else table)
    return pl.concat(trips)


def speeding_rates(table):
    observed = [observe(recording, Settings()) for recording, _ in load_all(table)]
    drivers = pl.concat(each.vehicles for each in observed)
    drivers = Speeding.among((each.visits for each in observed), Settings()).in_drivers(drivers)
    return dict(drivers.select("driver", "speeding_per_km").rows())


def test_with_no_limit_speeding_is_against_the_other_drivers_at_that_place():
    table = on_one_road(a=20, b=16, c=15, d=14)
    (event,) = api.events(table).to_dicts()
    assert (event["kind"], event["peak"], event["recording"][-1]) == ("speeding", pytest.approx(4), "a")
    # All three others got as far as 1.7 km.
    assert speeding_rates(table) == {"a": pytest.approx(1 / 1.7, rel=0.06), "b": 0, "c": 0, "d": 0}


@pytest.mark.parametrize("others", [{"b": 16, "c": 15}, {"b1": 16, "b2": 15, "b3": 14}, {"b": 16, "c": 15, "d": -14}])
def test_with_too_few_other_people_going_that_way_speeding_is_not_measured(others):
    assert speeding_rates(on_one_road(a=20, **others))["a"] is None


def real_logs(folder, name):
    """Each log as the plain script takes it: a row a second at most, in SI units."""
    speed, unknown = pl.col("speed").cast(pl.Float64), pl.lit(None, pl.Float64)
    if name == "curitiba":
        rows = pl.read_csv(folder / "curitiba/*.csv", separator=";", decimal_comma=True, null_values="NPI")
        rows = rows.select("ID", "HEADING", time="PR", speed=pl.col("SPD_KMH") / 3.6, limit=pl.col("LIMITE_VEL") / 3.6)
        logs = rows.rename({"HEADING": "heading"}).partition_by("ID")
    elif name == "chicago":
        files = sorted(folder.glob("chicago/*/*"))[::3]
        logs = [
            pl.read_csv(file, infer_schema=False).select(
                time=pl.col("timestamp").str.slice(11, 8), speed=pl.col("speed_mph").cast(float) * 0.44704
            )
            for file in files
        ]
    else:
        logs = [
            pl.read_csv(file, infer_schema_length=None).select("time", speed=speed / 3.6)
            for file in sorted(folder.glob("quito/*/*"))
        ]
    seconds = pl.col("time").str.to_time().cast(pl.Int64) / 1e9
    return [
        pl.concat([log, pl.select(heading=unknown, limit=unknown).clear()], how="diagonal")
        .with_columns(seconds=seconds)
        .drop_nulls("speed")
        .unique("seconds", keep="first", maintain_order=True)
        for log in logs
    ]


@pytest.mark.parametrize("name", ["chicago", "curitiba", "quito"])
def test_real_logs_give_about_the_events_of_a_plain_script(name, reference_data):
    logs = real_logs(reference_data, name)
    signals = (log.select((pl.col("seconds") * 10).cast(int), "speed", "heading", "limit") for log in logs)
    beyond = (frames_beyond(*map(pl.Series.to_numpy, each)) for each in signals)
    plain = events_of(pl.concat(each.with_columns(recording=number) for number, each in enumerate(beyond)))
    column_map = {
        "recording": "trip",
        "time": "seconds",
        "speed": "speed",
        "heading": "heading",
        "speed_limit": "limit",
    }
    table = pl.concat(log.with_columns(trip=number) for number, log in enumerate(logs))
    ours = api.events(table, column_map=column_map, map_speed_unit="m/s")
    found, expected = (dict(each["kind"].value_counts().rows()) for each in (ours, plain))
    assert found.pop("hard_cornering", 0) <= expected.pop("hard_cornering", 0)  # it takes wrong headings for corners
    assert found == pytest.approx(expected, rel=0.1)
    assert found["hard_braking"] >= 5
