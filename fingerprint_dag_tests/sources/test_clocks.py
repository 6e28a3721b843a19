"""However a logger tells the time, its rows get the same."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.errors import InputError
from fingerprint_dag_tests.sources.logs import assert_is_drive, drive, parts_of, rows_of, stamped

DRIVE = drive(rate_hz=2)
BEFORE_MIDNIGHT = datetime(2024, 5, 26, 23, 59, 20)
BERLIN = {"time_zone": "Europe/Berlin"}
IN_BERLIN_S = datetime(2024, 5, 26, 21, 59, 20, tzinfo=UTC).timestamp()


def start_s(source, **settings):
    ((part, rows),), _ = parts_of(source, **settings)
    return part.conventions.epoch_s and part.conventions.epoch_s + rows["frame"][0] / 1000


def lengths(source, **settings):
    return [rows.height for _, rows in parts_of(source, **settings)[0]]


@pytest.mark.parametrize(
    "spelling",
    [
        "%FT%T%.3f",
        "%Y/%m/%d %T%.f",
        "%d.%m.%y %H:%M:%S,%3f",
        "%d/%m/%Y %T%.3f",
        "%-m/%-d/%Y %-I:%M:%S%.3f %p",
        "%d-%b-%Y %T%.3f",
        "%d. Mai %Y, %T:%3f",
        "%a %b %d %T%.3f GMT+02:00 %Y",
        "%B %d, %Y %T%.3f",
        "%Y%m%dT%H%M%S%.3f+0200",
        "%Y%m%d%H%M%S%.3f",
        "%F %H.%M.%S%.3f",
    ],
)
def test_dates_give_the_same_moments_across_midnight(spelling):
    text = stamped(DRIVE, BEFORE_MIDNIGHT, spelling).write_csv()
    assert_is_drive(rows_of(text), DRIVE)
    assert start_s(text, **BERLIN) == IN_BERLIN_S


@pytest.mark.parametrize("spelling", ["%F %T%.f", "%FT%T%.3f+02:00", "%FT%T%.9f+0200"])
@pytest.mark.parametrize("no_time", [None, "NO FIX"])
def test_iso_times_are_the_same_beside_an_empty_cell_or_a_word(spelling, no_time):
    table = stamped(DRIVE, BEFORE_MIDNIGHT, spelling)
    text = table.with_columns(table["time"].scatter(50, no_time)).write_csv()
    assert_is_drive(rows_of(text), DRIVE.filter(pl.row_index() != 50))
    assert start_s(text, **BERLIN) == IN_BERLIN_S


@pytest.mark.parametrize(
    "spelling", ["%T%.3f", "%H%M%S%.3f", "%I:%M:%S%.3f %p", "%M:%S%.3f", "%T%.3fZ", "%I:%M:%S%.3f"]
)
@pytest.mark.parametrize("hour", [12, 23])
def test_a_clock_with_no_date_counts_on_where_it_starts_again(spelling, hour):
    text = stamped(DRIVE, BEFORE_MIDNIGHT.replace(hour=hour), spelling).write_csv()
    assert_is_drive(rows_of(text), DRIVE)
    assert start_s(text, **BERLIN) is None


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_unix_times_show_their_unit(per_second):
    table = DRIVE.with_columns((pl.col("time") + IN_BERLIN_S) * per_second)
    assert_is_drive(rows_of(table), DRIVE)
    assert start_s(table) == IN_BERLIN_S


def test_typed_times_and_a_spreadsheets_days_are_read(tmp_path):
    dated = stamped(DRIVE, BEFORE_MIDNIGHT)
    dated.write_excel(tmp_path / "a.xlsx")
    days = DRIVE.with_columns(time=45438 + (pl.col("time") + 86360) / 86400)
    for source in (dated, days, tmp_path / "a.xlsx"):
        assert_is_drive(rows_of(source), DRIVE)
        assert start_s(source, **BERLIN) == pytest.approx(IN_BERLIN_S, abs=0.001)
    assert_is_drive(rows_of(dated.with_columns(pl.col("time").dt.time())), DRIVE)
    assert_is_drive(rows_of(dated.with_columns(pl.col("time") - BEFORE_MIDNIGHT)), DRIVE)


@pytest.mark.parametrize("clock", ["%T%.3f", "%H%M%S%.3f"])
@pytest.mark.parametrize("only_first", [False, True])
def test_the_date_may_have_a_column_of_its_own(clock, only_first):
    date = pl.when(pl.int_range(pl.len()) == 0 if only_first else pl.lit(True)).then(pl.col("time").dt.to_string("%D"))
    table = stamped(DRIVE, BEFORE_MIDNIGHT).with_columns(pl.col("time").dt.to_string(clock), date=date)
    assert_is_drive(rows_of(table.write_csv(), **BERLIN), DRIVE)
    assert start_s(table.write_csv(), **BERLIN) == IN_BERLIN_S


def test_utc_is_unknown_without_a_zone_unless_the_header_says_it():
    table = stamped(DRIVE, BEFORE_MIDNIGHT, "%F %T%.3f")
    assert start_s(table) is None
    assert start_s(table.rename({"time": "time (UTC)"}), **BERLIN) == IN_BERLIN_S + 7200


def test_day_and_month_that_can_be_swapped_are_refused_only_where_it_matters():
    table = stamped(DRIVE, datetime(2024, 5, 6, 10), "%d/%m/%Y %T%.3f")
    assert_is_drive(rows_of(table), DRIVE)
    with pytest.raises(InputError, match=r"'06/05/2024' can be read in two ways.*map_date_order"):
        rows_of(table, **BERLIN)
    assert start_s(table, **BERLIN, map_date_order="month_first") == datetime(2024, 6, 5, 8, tzinfo=UTC).timestamp()
    over_midnight = stamped(DRIVE, BEFORE_MIDNIGHT.replace(day=6), "%m/%d/%Y %T%.3f")
    assert start_s(over_midnight, **BERLIN) == IN_BERLIN_S - 20 * 86400


@pytest.mark.parametrize("settings", [{}, BERLIN])
def test_a_drive_goes_on_while_the_clocks_go_back(settings):
    table = stamped(DRIVE, datetime(2024, 10, 27, 0, 59, 20, tzinfo=UTC))
    table = table.with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin").dt.to_string("%F %T%.3f"))
    assert_is_drive(rows_of(table, **settings), DRIVE)


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("%F %R", "without seconds"),
        ("%F %R:00", "too coarse for its rows"),
        ("31.02.2024 %T", "'31.02.2024' is no date"),
    ],
)
def test_times_that_cannot_be_told_are_refused_with_the_cause(spelling, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(stamped(drive(), BEFORE_MIDNIGHT, spelling))


def test_an_uptime_of_months_is_no_date():
    table = DRIVE.with_columns(pl.col("time") + 9e6)
    assert_is_drive(rows_of(table), DRIVE)
    assert start_s(table) is None


def test_a_pause_of_40_seconds_is_not_taken_for_hhmmss():
    table = drive(190).filter(~pl.col("time").is_between(60, 99))
    assert_is_drive(rows_of(table), table)


def test_rows_that_share_whole_seconds_are_spread_also_beside_a_pause():
    table = drive(rate_hz=5).filter(pl.col("time") > 0.5, ~pl.col("time").is_between(20.5, 30.3))
    assert_is_drive(rows_of(table.with_columns(pl.col("time").floor())), table)


@pytest.mark.parametrize("rate_hz", [1.2, 2.5, 8.3])
def test_a_steady_pace_is_found_where_seconds_have_unequal_numbers_of_rows(rate_hz):
    table = drive(int(90 * rate_hz)).with_columns((pl.col("time") / rate_hz + 0.01).floor())
    steps = np.diff(rows_of(table)["frame"].to_numpy()) / 1000
    np.testing.assert_allclose(steps[len(steps) // 9 : -len(steps) // 9], 1 / rate_hz, rtol=0.03)
    np.testing.assert_allclose(steps, 1 / rate_hz, rtol=0.1)  # the first and last seconds have a witness on one side


def test_a_spreadsheets_time_of_day_takes_the_date_beside_it(tmp_path):
    table = stamped(DRIVE, BEFORE_MIDNIGHT).with_columns(pl.col("time").dt.time(), date=pl.col("time").dt.date())
    table.write_excel(tmp_path / "a.xlsx")
    assert_is_drive(rows_of(tmp_path / "a.xlsx"), DRIVE)
    assert start_s(tmp_path / "a.xlsx", **BERLIN) == IN_BERLIN_S


def test_an_odd_second_fix_is_dropped_or_moved_to_the_second_that_has_none():
    extra = drive(rate_hz=2).filter((pl.col("time") % 1 == 0) | (pl.col("time") == 20.5))
    stamps = pl.col("time").floor().replace({40: 39, 60: 61})
    assert_is_drive(rows_of(extra.with_columns(stamps)), drive())


@pytest.mark.parametrize(
    "reorder",
    [
        lambda rows: rows.reverse(),
        lambda rows: rows.sample(fraction=1, shuffle=True, seed=0),
        lambda rows: pl.concat([rows[100:], rows[:100]]),
        lambda rows: pl.concat([rows[:100], rows[50:]]),
        lambda rows: pl.concat([rows[:20], rows[21:100], rows[20], rows[100:]]),
        lambda rows: rows[np.arange(rows.height).repeat(2)],
    ],
)
def test_rows_out_of_order_or_given_twice_are_one_trip(reorder):
    assert_is_drive(rows_of(reorder(DRIVE)), DRIVE)


@pytest.mark.parametrize("second_start_s", [0, 0.4, 50, -5000, 400, 40 * 86400])
def test_a_restart_or_a_long_pause_ends_a_trip(second_start_s):
    other = drive(60, mean_mps=9)
    (first, second), _ = parts_of(pl.concat([DRIVE, other.with_columns(pl.col("time") + second_start_s)]))
    assert (first[0].trip, second[0].trip) == (1, 2)
    assert_is_drive(first[1], DRIVE)
    assert_is_drive(second[1], other)


def test_one_wrong_time_is_dropped_and_ends_no_trip():
    parts, findings = parts_of(DRIVE.with_columns(pl.col("time").replace({30: 99_999})))
    assert ([rows.height for _, rows in parts], findings["dropped_stray_time"].value) == ([DRIVE.height - 1], 1)


def test_a_logger_that_runs_for_a_month_is_cut_only_where_the_vehicle_stands():
    time = np.arange(0, 31 * 86400, 100.0)
    table = pl.DataFrame({"time": time, "speed_mps": np.where((time + 7200) % 86400 < 14400, 10.0, 0)})
    (_, first), (_, second) = parts_of(table)[0]
    assert (first.height + second.height, second["speed"][0]) == (table.height, 0)


def test_a_fleets_month_is_trips_and_its_hour_is_one_recording():
    def fleet(apart_s):
        days = (DRIVE.with_columns(pl.col("time") + day * apart_s, car=pl.lit(car)) for day in (0, 1) for car in "ab")
        return pl.concat(days).sort("time")

    columns = {"vehicle": "car", "time": "time", "speed": "speed_mps"}
    assert lengths(fleet(30 * 86400), column_map=columns) == [DRIVE.height] * 4
    assert lengths(fleet(3600), column_map=columns) == [4 * DRIVE.height]


@pytest.mark.parametrize("columns", [["speed_mps"], ["lat", "lon"]])
def test_two_vehicles_in_one_log_are_refused(columns):
    with pytest.raises(InputError, match=r"two states at once.*`vehicle`"):
        rows_of(pl.concat([drive(), drive(mean_mps=20)]).sort("time", maintain_order=True).select("time", *columns))


def test_a_row_for_each_signal_is_refused():
    signals = [drive().with_columns(pl.col("time") + 0.3 * k, pl.col("speed_mps") + 70 * k) for k in range(3)]
    with pytest.raises(InputError, match="each row held another signal"):
        rows_of(pl.concat(signals).sort("time"))
