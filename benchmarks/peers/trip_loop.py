"""Trips, events and rates from a folder of 1 Hz GPS logs, as an analyst would write it in Polars.

It takes the rows as they are: no resampling, and no check of units, clocks or sensors.
"""

import sys
from pathlib import Path

import polars as pl

KINDS = ["hard_braking", "hard_acceleration", "hard_cornering", "speeding"]


def events_of(log: pl.LazyFrame) -> pl.LazyFrame:
    """From `seconds`, `speed` and `limit` in m/s, and `heading` in degrees."""
    speed, step_s = pl.col("speed"), pl.col("seconds").diff()
    accel, middle = speed.diff() / step_s, (speed + speed.shift()) / 2
    turn = ((pl.col("heading").diff() + 180) % 360 - 180).radians() / step_s
    read = pl.when(middle > 3).then(middle * turn)
    usual = read.rolling_median(3, center=True)
    sideways = pl.when((read - usual).abs() < 1).then(read).otherwise(usual).abs()
    # The measure, its threshold, the shortest event, and the longest lull within one.
    rules = [(-accel, 3, 0, 2), (accel, 3, 0, 2), (sideways, 4, 0, 2), (speed - pl.col("limit"), 2.78, 5, 0)]
    log = log.with_columns(step_s=step_s, **{kind: rule[0] for kind, rule in zip(KINDS, rules, strict=True)})
    return pl.concat(
        log.filter(pl.col(kind) > threshold)
        .group_by(spell=(pl.col("seconds").diff() - pl.col("step_s") > lull_s).fill_null(True).cum_sum())
        .agg(pl.col("seconds").first(), duration_s=pl.col("step_s").sum(), peak=pl.col(kind).max())
        .filter(pl.col("duration_s") >= shortest_s)
        .select(pl.exclude("spell"), kind=pl.lit(kind))
        for kind, (_, threshold, shortest_s, lull_s) in zip(KINDS, rules, strict=True)
    )


def main(folder: Path, out: Path) -> None:
    trips, events = [], []
    for file in sorted(folder.glob("driver_*.csv")):
        log = pl.read_csv(file).with_columns(
            seconds=pl.col("time").str.to_datetime("%FT%TZ").dt.epoch("s"),
            speed=pl.col("speed_kmh") / 3.6,
            limit=pl.col("speed_limit_kmh") / 3.6,
        )
        km = (pl.col("speed") * pl.col("seconds").diff()).sum() / 1000
        trips.append(log.select(trip=pl.lit(file.stem), driver=pl.col("simulated_driver").first(), distance_km=km))
        events.append(events_of(log.lazy()).with_columns(trip=pl.lit(file.stem)).collect(engine="in-memory"))
    found = pl.concat(events)
    counts = found.group_by("trip").agg((pl.col("kind") == kind).sum().alias(kind) for kind in KINDS)
    rates = (pl.col(KINDS).fill_null(0) / pl.col("distance_km")).name.suffix("_per_km")
    pl.concat(trips).join(counts, "trip", "left").with_columns(rates).write_parquet(out / "trips.parquet")
    found.write_parquet(out / "events.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
