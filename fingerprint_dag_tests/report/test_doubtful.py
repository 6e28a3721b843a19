import polars as pl

from fingerprint_dag.report.people import doubtful_blocks


def checks(doubtful):
    trips = pl.DataFrame({"doubtful": doubtful}, {"doubtful": pl.Boolean}).with_row_index()
    return trips.with_columns(
        **{name: pl.lit(name) for name in ("site", "recording", "claimed_driver", "best_match")},
        vehicle_id=pl.col("index").cast(pl.String),
        claimed_probability=1 / (pl.col("index") + 2),
        seconds=600.0,
    )


def test_the_least_likely_trips_come_first_beside_the_number_that_chance_would_flag():
    (block,) = doubtful_blocks(checks([True] * 25 + [False] * 75 + [None] * 50), false_alarm_rate=0.1)
    assert [row[0].vehicle_id for row in block.table.rows] == [str(number) for number in range(24, 4, -1)]
    assert block.finding.startswith("25 of 100 trips")
    assert "about 10 would be" in block.finding


def test_there_is_no_card_where_nothing_was_checked_and_no_table_where_nothing_is_doubtful():
    assert doubtful_blocks(None, 0.05) == doubtful_blocks(checks([None]), 0.05) == []
    assert doubtful_blocks(checks([False]), 0.05)[0].table is None
