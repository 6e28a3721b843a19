"""Real loggers' exports, and small logs of the kinds that were misread, with their known results."""

import tomllib

import polars as pl
import pytest

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.errors import InputError
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_all
from fingerprint_dag_tests.sources.logs import parts_of

AS_THE_CONTROL = """hhmmss midnight two_fixes_in_a_second whole_seconds_at_5hz month_name day_first uptime_clock
gap_in_seconds knots unit_in_cell dot huge_headway comment_lines third_header_row long_preamble header_ends_in_comma
plain_header_no_map same_name_twice app_folder gpx nmea"""
KILOMETRES_AND_BRAKINGS = {
    **{name: [(2.23, 1)] for name in AS_THE_CONTROL.split()},
    "clock_restarts": [(2.23, 1), (1.115, 0)],
    "one_coarse_trip": [(2.23, 1), (2.23, 1)],
    "unit_spelt_otherwise": [(1.115, 0)],
    "dash": [(2.169, 1)],
}


def case(reference_data, name):
    folder = reference_data.parent / "cases" / "logs" / name
    settings = {"map_speed_unit": "knots" if name == "knots" else "m/s"}
    return [
        each for each, _ in load_all(folder / "in", **settings | tomllib.loads((folder / "settings.toml").read_text()))
    ]


@pytest.mark.parametrize("name", KILOMETRES_AND_BRAKINGS)
def test_a_case_gives_its_distance_and_braking(name, reference_data):
    for recording, (km, brakings) in zip(case(reference_data, name), KILOMETRES_AND_BRAKINGS[name], strict=True):
        seen = observe(recording, Settings())
        assert recording.frames["track"].n_unique() == 1
        assert seen.vehicles["distance_km"].item() == pytest.approx(km, rel=0.003)
        assert seen.events["peak"].to_list() == pytest.approx([4] * brakings, abs=0.2)


def test_the_cases_that_are_no_control(reference_data):
    (in_seconds,), (parked,) = (case(reference_data, name) for name in ("gap_in_seconds", "parked_then_decimal_commas"))
    assert (in_seconds.frames["gap_m"] / in_seconds.frames["speed_mps"]).median() == pytest.approx(1.7, abs=0.01)
    assert parked.frames["speed_mps"].max() == pytest.approx(13.5, abs=0.1)
    for name, cause in {
        "one_row_per_signal": "another signal",
        "two_cars_one_trip": "`vehicle`",
        "json": "JSON",
    }.items():
        with pytest.raises(InputError, match=cause):
            case(reference_data, name)


def test_real_logs_with_plain_headers_keep_every_row(reference_data):
    for pattern, column, size in (("obd/*Vollbremsung*", 4, 1 / 3.6), ("chicago/4033363_3/*21*", 3, 0.44704)):
        (file,) = reference_data.glob(pattern)
        speeds = pl.concat(rows["speed"] for _, rows in parts_of(file)[0])
        assert speeds.to_list() == pytest.approx((pl.read_csv(file)[:, column] * size).to_list(), abs=1e-4)


def test_curitibas_days_are_its_trips(reference_data):
    file = reference_data / "curitiba" / "driver_B.csv"
    columns = {"time": "PR", "date": "DAY_CORRIGIDO", "speed": "SPD_KMH", "speed_limit": "LIMITE_VEL"}
    parts, _ = parts_of(file, column_map=columns, time_zone="America/Sao_Paulo")
    own = pl.read_csv(file, separator=";", infer_schema=False).partition_by("ID")
    for (part, rows), trip in zip(parts, own, strict=True):
        local = (trip["DAY_CORRIGIDO"] + " " + trip["PR"]).str.to_datetime("%d/%m/%Y %T", time_zone="America/Sao_Paulo")
        assert (part.conventions.epoch_s + rows["frame"] // 1000).to_list() == local.dt.epoch("s").to_list()
        assert rows["speed_limit"].null_count() == (trip["LIMITE_VEL"] == "NPI").sum()
