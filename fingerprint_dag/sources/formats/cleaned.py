"""Our own `trajectories` table, whole or filtered. Its rows keep their column names, and are not cleaned again."""

from dataclasses import replace

import polars as pl

from fingerprint_dag.schema import FRAMES, OPTIONAL_FRAMES, SIMULATED_SITE
from fingerprint_dag.sources.formats.sites import SITES
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import ATTRIBUTE
from fingerprint_dag.sources.report import Conventions

# What the rows say of vehicles that may have none. The follower is given at lane changes.
SURROUNDINGS = pl.Schema(
    dict.fromkeys(("traffic_speed_mps", "density_per_km", "leader_aside_m"), pl.Float32())
    | {"follower_id": pl.String(), "lag_gap_m": pl.Float32(), "lag_time_gap_s": pl.Float32()}
)
_COLUMNS = {**FRAMES, **OPTIONAL_FRAMES, **SURROUNDINGS, "leader_length_m": pl.Float32()}
_FLAGS = [name for name, dtype in FRAMES.items() if dtype == pl.Boolean]
_FLAGS += ["simulated", "acceleration_derived", "speed_derived", "own_sensors", "satellite_fixes", "ramp_lane"]
_TYPES: dict[str, type[pl.DataType]] = {
    **{name: type(dtype) if dtype.is_numeric() else pl.String for name, dtype in _COLUMNS.items()},
    **dict.fromkeys(("site", "recording", "driver", "time", "own_road", *_FLAGS), pl.String),
    **dict.fromkeys(("time_of_day_s", "rate_hz"), pl.Float64),
}
# An export puts an apostrophe before a text that a spreadsheet would run as a formula.
_GUARDED = r"^'(\s*[=+\-@]|[\t\r])"


def read(source: MatchedTable) -> None:
    attributes = {name: index for index, name in enumerate(source.table.columns) if name.startswith(ATTRIBUTE)}
    matched = replace(source, columns=source.columns | attributes)
    for batch in matched.batches(_TYPES | dict.fromkeys(attributes, pl.String)):
        rows = batch.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        rows = source.out.keyed(rows, "site", "recording", "vehicle_id", "frame").rename({"vehicle_id": "vehicle"})
        guarded = [column.name for column in rows.select(pl.col(pl.String)) if column.str.starts_with("'").any()]
        flags = (name for name in _FLAGS if name in rows.columns)
        rows = rows.with_columns(pl.col(guarded).str.replace(_GUARDED, "$1")).with_columns(
            pl.col(name).str.to_lowercase().is_in(["true", "1"]) for name in flags
        )
        for (site, name), group in rows.partition_by("site", "recording", as_dict=True, include_key=False).items():
            conventions = Conventions(
                format="trajectories",
                cleaned=True,
                simulated=group["simulated"].any() if "simulated" in group.columns else site == SIMULATED_SITE,
                ramp_lanes=SITES[site].ramp_lanes if site in SITES else (),
            )
            source.out.write(source.part(site, conventions, repr((site, name))).model_copy(update={"run": name}), group)


LAYOUT = Layout(
    "our trajectories table",
    spellings={name: [name] for name in _TYPES},
    required=[["site"], ["recording"], ["vehicle_id"], ["frame"], ["speed_mps"]],
    read=read,
)
