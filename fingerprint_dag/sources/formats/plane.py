"""For formats that give velocity and acceleration by axis."""

import polars as pl

# Slower than this, the direction of the velocity is noise.
_DIRECTED_MPS = 0.1


def with_speed_along_path(rows: pl.DataFrame) -> pl.DataFrame:
    """With `speed` and `accel`, unless the file gives them too, in place of `vx`, `vy`, `ax` and `ay`."""
    vx, vy = pl.col("vx"), pl.col("vy")
    speed = (vx**2 + vy**2).sqrt()
    along = pl.when(speed > _DIRECTED_MPS).then((pl.col("ax") * vx + pl.col("ay") * vy) / speed)
    derived = {"speed": (speed, {"vx", "vy"}), "accel": (along.when(speed >= 0).then(0), {"vx", "vy", "ax", "ay"})}
    wanted = {name: value for name, (value, needs) in derived.items() if needs <= {*rows.columns} and name not in rows}
    return rows.with_columns(**wanted).drop("vx", "vy", "ax", "ay", strict=False)
