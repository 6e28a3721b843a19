"""What the page's scripts know of drivers and events. A driver is known by their row in the page's table."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from fingerprint_dag.drivers.explain import score_sentences
from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES, TRAITS
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import marker, plain
from fingerprint_dag.report.population import NO_STYLE, style_markers
from fingerprint_dag.report.traces import SCALES, RecordingTraces
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY

PEER_SHARES = (0.05, 0.25, 0.75, 0.95)
DRIVER_COLUMNS = [
    *("vehicle_id", "aggressiveness_score", "score_low", "score_high", "aggressive_probability"),
    *("first_frame", "duration_s", "mean_speed_mps", "traced", "in_diagram", *TRAIT_NAMES),
]
EVENT_COLUMNS = ["row", "start_frame", "end_frame", "position_m", "lane", "peak", "forced"]


def payload(
    data: ReportData, drivers: pl.DataFrame, similar: Sequence[Sequence[int]], recordings: Sequence[RecordingTraces]
) -> dict[str, Any]:
    """`drivers` are those on the page. `similar` has, for each traced one, the rows of those most like them."""
    events = data.events.join(drivers.select(*VEHICLE_KEY, "row", "traced"), on=VEHICLE_KEY, maintain_order="left")
    kinds = {kind.name: number for number, kind in enumerate(EVENT_KINDS)}
    traced = drivers.filter("traced")
    own_events = events.filter("traced").rows_by_key("row", named=True)
    details = {
        driver["row"]: {
            "sentences": []
            if driver["aggressiveness_score"] is None
            else score_sentences(driver, own_events[driver["row"]], data.reference),
            "similar": rows,
        }
        for driver, rows in zip(traced.iter_rows(named=True), similar, strict=True)
    }
    places = drivers.select("site", "recording").unique(maintain_order=True).with_row_index("place")
    numbers = {(one.info.site, one.info.name): number for number, one in enumerate(recordings)}
    located = drivers.join(places, on=["site", "recording"], maintain_order="left").join(
        pl.concat(one.directions for one in recordings), on="row", how="left", maintain_order="left"
    )
    centres = {
        style.name: {trait.name: style.traits[trait.name] for trait in TRAITS if trait.styles}
        for style in data.reference.styles
    }
    return {
        "simulated": [one.info.simulated for one in recordings],
        "complete": [one.info.complete_traffic for one in recordings],
        "frameRate": FRAME_RATE_HZ,
        "scales": SCALES,
        "interval": data.reference.interval,
        "places": [
            {"name": f"{site} {name}", "site": site, "recording": name, "traces": numbers.get((site, name))}
            for _, site, name in places.rows()
        ],
        "traits": [
            {
                "name": trait.name,
                "label": plain(trait.label, 16),
                "peers": [data.drivers[trait.name].quantile(share, "linear") for share in PEER_SHARES],
            }
            for trait in TRAITS
        ],
        "styles": {
            name: {"marker": look, "traits": centres.get(name)} for name, look in style_markers(data.reference).items()
        },
        "kinds": [vars(kind) | {"marker": marker(number + 1)} for number, kind in enumerate(EVENT_KINDS)],
        "drivers": _columns(located.select(*DRIVER_COLUMNS, "place", "direction", pl.col("style").fill_null(NO_STYLE))),
        "events": _columns(events.select(*EVENT_COLUMNS, pl.col("kind").replace_strict(kinds, return_dtype=pl.Int8))),
        "details": details,
    }


def _columns(table: pl.DataFrame) -> dict[str, list[Any]]:
    """JSON has no infinity, and digits that the page never shows are most of a number's size."""
    numbers = cs.float().cast(pl.Float64)
    # Cut off and not rounded: 66.4996 would become 66.5, and show as 67 beside an explanation that says 66.
    shortened = (numbers * 1000).floor() / 1000
    return table.with_columns(pl.when(numbers.is_finite()).then(shortened.round(3))).to_dict(as_series=False)
