"""What the page's scripts know of drivers and events. A driver is known by their row in the page's table."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from fingerprint_dag.drivers.explain import score_sentences
from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES, TRAITS
from fingerprint_dag.report import motion
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import columns_of, plain
from fingerprint_dag.report.scores import NO_STYLE, style_markers, style_means
from fingerprint_dag.report.traces import SCALES, RecordingTraces, only_logs
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.formats.sites import place_name

PEER_SHARES = (0.05, 0.25, 0.75, 0.95)
FEWEST_DRAWN = 20  # so that a driver lies beyond each outer edge
DRIVER_COLUMNS = [
    *("vehicle_id", "driver", SCORE, "score_low", "score_high", "unscored_reason"),
    *("score_basis", "score_signals"),
    *("aggressive_probability", "main_lane", "first_frame", "last_frame", "duration_s", "mean_speed_mps", *TRAIT_NAMES),
]
EVENT_COLUMNS = [
    *("row", "start_frame", "end_frame", "worst_frame", "worst_value", "duration_s"),
    *("position_m", "lane", "peak", "forced", "other_vehicle_id"),
]


def payload(
    data: ReportData,
    drivers: pl.DataFrame,
    listed: pl.DataFrame,
    events: pl.DataFrame,
    similar: Sequence[Sequence[int]],
    recordings: Sequence[RecordingTraces],
) -> dict[str, Any]:
    """`drivers` are those on the page, and `listed` says, row for row, how the page holds them.

    `similar` has, for each traced one, the rows of those most like them.
    """
    traced, worst = listed["traced"], pl.concat(one.worst for one in recordings)
    events = events.join(worst, on="number", how="left", maintain_order="left").with_columns(
        pl.when(pl.col("row").is_in(pl.concat(one.on_road for one in recordings).implode())).then("position_m")
    )
    own_events = events.filter(traced.gather(events["row"])).rows_by_key("row", named=True)
    details = {
        row: {"sentences": score_sentences(driver, own_events[row], data.reference), "similar": others}
        for row, driver, others in zip(
            traced.arg_true(), drivers.filter(traced).iter_rows(named=True), similar, strict=True
        )
    }
    # Trips that follow one another are no traffic, and have no diagram.
    together = pl.col("first_frame").sort() <= pl.col("last_frame").sort_by("first_frame").shift()
    places = (
        drivers.group_by("site", "recording", maintain_order=True).agg(is_road=together.any()).with_row_index("place")
    )
    numbers = {(info.site, info.name): number for number, one in enumerate(recordings) for info in one.info.members}
    facts = drivers.select(
        *DRIVER_COLUMNS,
        pl.when(pl.col("driver").is_not_null()).then(pl.col("start_date").cast(pl.String)),  # for the scorecard
        style=pl.when(pl.col(SCORE).is_not_null()).then(pl.col("style").fill_null(NO_STYLE)),
        # A bit for each kind of event.
        unmeasured=pl.sum_horizontal(pl.col(kind.rate).is_null() * 2**bit for bit, kind in enumerate(EVENT_KINDS)),
    )
    located = (
        listed.join(places.drop("is_road"), on=["site", "recording"], maintain_order="left")
        .join(pl.concat(one.drivers for one in recordings), on="row", how="left", maintain_order="left")
        .drop("site", "recording", "vehicle_id", "row")
        .hstack(facts)
    )
    kinds = {kind.name: number for number, kind in enumerate(EVENT_KINDS)}
    return {
        "frameRate": FRAME_RATE_HZ,
        "noun": "trip" if only_logs(recordings) else "vehicle",
        "scales": SCALES,
        "interval": data.reference.interval,
        "recordings": [
            {"simulated": one.info.simulated, "complete": one.info.complete_traffic, "isLog": one.is_log}
            | {"hasPrivateEnds": one.has_private_ends}
            for one in recordings
        ],
        "simulatedModel": bool(data.model and data.model.simulated),
        "places": [
            {
                "name": place_name(site, name),
                "site": site,
                "recording": name,
                "isRoad": is_road and recordings[numbers[site, name]].is_one_road,
                "traces": numbers.get((site, name)),
            }
            for _, site, name, is_road in places.rows()
        ],
        "traits": _traits(data.drivers),
        "styles": _styles(data),
        "kinds": [vars(kind) | {"marks": motion.event_marks(kind)} for kind in EVENT_KINDS],
        "motion": {
            "panels": [panel.parts() for panel in motion.panels(data.settings)],
            "panelHeight": motion.PANEL_HEIGHT,
            "timeTitle": motion.TIME_TITLE,
            "shapes": motion.SHAPES,
            "limit": motion.LIMIT,
        },
        "drivers": columns_of(located),
        "attributes": drivers.select(attribute_names(drivers, recordings)).cast(pl.String).to_dict(as_series=False),
        "events": columns_of(events.select(*EVENT_COLUMNS, pl.col("kind").replace_strict(kinds, return_dtype=pl.Int8))),
        "details": details,
        "firstDriver": _first_driver(located, data.people if only_logs(recordings) else None),
    }


def attribute_names(drivers: pl.DataFrame, recordings: Sequence[RecordingTraces]) -> list[str]:
    named = {name for one in recordings for name in one.attributes}
    return [name for name in drivers.columns if name in named]


def _first_driver(located: pl.DataFrame, people: pl.DataFrame | None) -> int | None:
    """The highest score in a busy lane, so that the road opens on traffic, or of the first of the ranked `people`."""
    company = pl.col("in_diagram").sum().over("place", "direction", "main_lane")
    busy = pl.col("in_diagram") & (2 * company >= company.max())
    if people is not None and people[SCORE].count():
        busy = pl.col("driver") == people.top_k(1, by=SCORE)["driver"].item()
    ranked = located.with_row_index("row").sort(
        "traced", busy, SCORE, descending=True, nulls_last=True, maintain_order=True
    )
    return next(iter(ranked["row"]), None)


def _traits(drivers: pl.DataFrame) -> list[dict[str, Any]]:
    """Those that anyone has. `peers` are the edges of the bands, which take enough drivers to mean something."""
    return [
        {
            "name": trait.name,
            "label": plain(trait.label, 16),
            "peers": [values.quantile(share, "linear") for share in PEER_SHARES] if len(values) >= FEWEST_DRAWN else [],
        }
        for trait in TRAITS
        if len(values := drivers[trait.name].drop_nulls())
    ]


def _styles(data: ReportData) -> dict[str, dict[str, Any]]:
    means = style_means(data.drivers)
    return {name: {"marker": look, "traits": means.get(name)} for name, look in style_markers(data.reference).items()}
