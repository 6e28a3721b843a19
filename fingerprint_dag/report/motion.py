"""A driver's motion over time: the smoothed quantities that events rest on, in panels over one time axis.

`driver_figure` draws them in Python. static/motion.js fills the same panels and marks for a reader's choice.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.drivers.observation.cornering import with_sideways
from fingerprint_dag.drivers.observation.events import EVENT_KINDS, IN_LINE, EventKind, mark_safety
from fingerprint_dag.drivers.observation.observe import OBSERVED_COLUMNS, observe
from fingerprint_dag.errors import UsageError
from fingerprint_dag.report.plotting import BLUE, MUTED, axis, marker, plain
from fingerprint_dag.schema import FRAME_RATE_HZ, PLACE, Recording, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.sources.formats.sites import place_name
from fingerprint_dag.trajectories.runs import Runs
from fingerprint_dag.trajectories.traffic.context import context_blocks

if TYPE_CHECKING:
    import plotly.graph_objects as go

LONGEST_S = 10  # of a time gap or a time to collision, which far from danger grow without bound
LOG_FLOOR_S = 0.1  # a shorter one is drawn at this, since 0 is endlessly far down a logarithmic axis
FRAME_COLUMNS = [*OBSERVED_COLUMNS, *PLACE]  # all that the report reads of the frames
SOMETIMES_KNOWN = pl.Schema({"speed_limit_mps": pl.Float32, "sideways_mps2": pl.Float32})
COPIED_ROWS = 1_000_000  # at a time, since a copy of a long recording would double the memory of a run
PANEL_HEIGHT = 120
TIME_TITLE = "Time in the recording (s)"
SHADE = {"type": "rect", "layer": "below", "y0": 0, "y1": 1, "fillcolor": "#fbe9c6", "line": {"width": 0}}
THRESHOLD = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": MUTED, "width": 1, "dash": "dot"}}
SHAPES = {"shade": SHADE | {"name": "while an event lasts"}, "threshold": THRESHOLD | {"name": "event threshold"}}
LIMIT = {"type": "scatter", "mode": "lines", "name": "speed limit", "line": {"color": MUTED, "width": 1, "shape": "hv"}}


@dataclass(frozen=True)
class Panel:
    column: str
    title: str
    unit: str
    # The kinds of event that are marked on it: 1 if worst at the highest value, -1 at the lowest, 0 as it begins.
    kinds: dict[str, int]
    thresholds: tuple[float, ...] = ()
    floor: float | None = None  # of a logarithmic axis

    def parts(self) -> dict[str, Any]:
        """What a figure takes of it: its y axis and its line, both still without data."""
        stepped = self.column == "lane"
        # The shortest times matter most, and a linear axis would flatten them.
        times = [LOG_FLOOR_S, 0.2, 0.5, 1, 2, 5, 10]
        logarithmic = {"type": "log", "tickvals": times, "ticktext": [f"≤{LOG_FLOOR_S}", *map(str, times[1:])]}
        ticks: dict[str, Any] = {"dtick": 1} if stepped else logarithmic if self.floor else {"nticks": 5}
        line = {"type": "scatter", "mode": "lines", "name": self.title, "showlegend": False}
        return vars(self) | {
            "yaxis": axis(plain(f"{self.title} ({self.unit})", 13), fixedrange=True, **ticks),
            "line": line | {"line": {"color": BLUE, "width": 1.5, "shape": "hv" if stepped else "linear"}},
        }


def panels(settings: ObservationSettings) -> list[Panel]:
    hard = -settings.hard_braking_mps2, settings.hard_acceleration_mps2
    return [
        Panel("speed_mps", "Speed", "m/s", {"speeding": 1, "conflict": 0}),
        Panel("accel_mps2", "Acceleration", "m/s²", {"hard_braking": -1, "hard_acceleration": 1}, hard),
        Panel("sideways_mps2", "Sideways acceleration", "m/s²", {"hard_cornering": 1}, (settings.hard_cornering_mps2,)),
        Panel("time_gap_s", "Time gap", "s", {"tailgating": -1}, (settings.tailgating_s,), LOG_FLOOR_S),
        Panel("ttc_s", "Time to collision", "s", {"low_ttc": -1}, (settings.low_ttc_s,), LOG_FLOOR_S),
        Panel("drac_mps2", "Needed deceleration", "m/s²", {"high_drac": 1}, (settings.high_drac_mps2,)),
        Panel("lane", "Lane", "number", {"cut_in": 0}),
    ]


def event_marks(kind: EventKind) -> list[dict[str, Any]]:
    """Traces without data, for the worst moments of the driver's own events of this kind, and of forced ones."""
    look = marker(EVENT_KINDS.index(kind) + 1, size=11)
    marks = {"type": "scatter", "mode": "markers", "showlegend": True, "cliponaxis": False}
    marks |= {"hovertemplate": "%{text}<extra></extra>"}
    hollow = look | {"symbol": f"{look['symbol']}-open", "line": {"width": 2}}
    return [marks | {"name": kind.label, "marker": look}, marks | {"name": f"{kind.label}, forced", "marker": hollow}]


def motion_blocks(
    recording: Recording, vehicle_ids: pl.Series, events: pl.DataFrame, settings: ObservationSettings
) -> Iterator[pl.DataFrame]:
    """These vehicles' studied frames with each panel's column, in blocks of whole vehicles.

    Time to collision, needed deceleration and sideways acceleration say little about a vehicle with no such event, and
    are null for it.
    """

    def with_event(kind: str) -> pl.Expr:
        return pl.col("vehicle_id").is_in(events.filter(kind=kind)["vehicle_id"].implode())

    time_gap, ttc = pl.col("time_gap_s"), pl.col("ttc_s")
    for asked, part in _with_leaders(recording, vehicle_ids):
        for block in context_blocks(part, settings):
            turning = with_sideways(block, recording.info) if (events["kind"] == "hard_cornering").any() else block
            yield (
                mark_safety(with_all_columns(turning, SOMETIMES_KNOWN), settings)
                .select(
                    *("studied", "vehicle_id", "frame", "track", "direction", "lane", "position_m"),
                    *("latitude", "longitude", "speed_mps", "speed_limit_mps"),
                    pl.when(with_event("hard_cornering")).then(pl.col("sideways_mps2").abs()),
                    pl.col("event_accel_mps2").alias("accel_mps2"),
                    pl.when(IN_LINE, time_gap <= max(LONGEST_S, 2 * settings.tailgating_s)).then(time_gap),
                    pl.when(with_event("low_ttc"), ttc <= max(LONGEST_S, 2 * settings.low_ttc_s)).then(ttc),
                    pl.when(with_event("high_drac")).then("drac_mps2"),
                )
                .filter("studied", pl.col("vehicle_id").is_in(asked.implode()))
            )


def _with_leaders(recording: Recording, vehicle_ids: pl.Series) -> Iterator[tuple[pl.Series, Recording]]:
    """Some of these vehicles at a time, and a recording of them and their leaders, whose length a gap needs.

    The surrounding traffic is not drawn, and would be most of the work.
    """
    frames = recording.frames
    vehicles = Runs.of(frames["vehicle_id"])
    ids = frames["vehicle_id"].gather(vehicles.starts)
    for block in vehicles.blocks(COPIED_ROWS):
        asked = frames[block, ["vehicle_id", "leader_id"]].filter(pl.col("vehicle_id").is_in(vehicle_ids.implode()))
        own, leaders = asked["vehicle_id"].unique(), asked["leader_id"].unique()
        rows = frames.filter(vehicles.spread(ids.is_in(pl.concat([own, leaders]).implode()).to_numpy()))
        yield own, replace(recording, frames=rows.with_columns(traffic_complete=False))


def with_worst_moments(events: pl.DataFrame, motion: pl.DataFrame, settings: ObservationSettings) -> pl.DataFrame:
    """The events in `motion`, with the row (`worst_sample`), `worst_frame` and `worst_value` of each on its panel."""
    kind, marked = pl.col("kind"), panels(settings)
    value = pl.coalesce(pl.when(kind.is_in(each.kinds)).then(pl.col(each.column).cast(pl.Float64)) for each in marked)
    sign = kind.replace_strict({name: sign for each in marked for name, sign in each.kinds.items()}, default=0)
    # Each vehicle's frames are numbered on from the last one's, so that bisection finds them. A join is far slower.
    vehicles = Runs.of(motion["vehicle_id"])
    offsets = motion[vehicles.starts].select("vehicle_id", offset=pl.int_range(pl.len()) * 2**32)
    moments = vehicles.spread(offsets["offset"].to_numpy()) + motion["frame"].to_numpy()
    events = events.join(offsets, on="vehicle_id", maintain_order="left").with_row_index("event")
    first = moments.searchsorted(events["offset"] + events["start_frame"])
    after = moments.searchsorted(events["offset"] + events["end_frame"], side="right")
    during = events.select("event", "kind", sample=pl.int_ranges(pl.Series(first), pl.Series(after)))
    during = during.explode("sample").drop_nulls("sample")
    worst = (
        during.hstack(motion[during["sample"]])
        .sort(value * sign, descending=True, nulls_last=True, maintain_order=True)
        .select("event", worst_sample="sample", worst_frame="frame", worst_value=value)
        .unique("event", keep="first")
    )
    return events.join(worst, on="event", maintain_order="left").drop("event", "offset")


def driver_figure(recording: Recording, vehicle_id: str, settings: ObservationSettings) -> "go.Figure":
    """One vehicle's speed, acceleration, time gap and lane against time, with each safety event on its own measure."""
    import plotly.graph_objects as go

    info = recording.info.joined.get(vehicle_id, recording.info)
    if recording.frames.filter("studied", vehicle_id=vehicle_id).is_empty():
        raise UsageError(f"No selected vehicle has the id {vehicle_id!r} in {info.site} {info.name}.")
    events = observe(recording, settings).events.filter(vehicle_id=vehicle_id)
    motion = pl.concat(motion_blocks(recording, pl.Series([vehicle_id]), events, settings))
    events = with_worst_moments(events, motion, settings)
    # A frame with no values breaks the line where the track does.
    frames = motion.select(frame=pl.int_range(pl.min("frame"), pl.max("frame") + 1, dtype=pl.Int32))
    motion = frames.join(motion, on="frame", how="left", maintain_order="left")
    drawn = [panel for panel in panels(settings) if motion[panel.column].count()]
    title = f"Vehicle {vehicle_id}, {place_name(info.site, info.name)}{' (simulated data)' if info.simulated else ''}"
    figure = go.Figure(layout={"template": "simple_white", "title": {"text": plain(title)}})
    figure.update_layout(
        height=180 + PANEL_HEIGHT * len(drawn),
        grid={"rows": max(len(drawn), 1), "columns": 1, "pattern": "coupled", "ygap": 0.16},
        xaxis=axis(TIME_TITLE),
    )
    for number, panel in enumerate(drawn, 1):
        _add_panel(figure, panel, str(number) if number > 1 else "", motion, events)
    listed = set()
    for shape in figure.layout.shapes:
        shape.showlegend = shape.name not in listed
        listed.add(shape.name)
    return figure


def _add_panel(figure: "go.Figure", panel: Panel, suffix: str, motion: pl.DataFrame, events: pl.DataFrame) -> None:
    def seconds(frames: pl.Series) -> list[float]:
        return (frames / FRAME_RATE_HZ).to_list()

    def drawn(values: pl.Series) -> list[float]:
        return (values.clip(panel.floor) if panel.floor else values).to_list()

    parts, y = panel.parts(), f"y{suffix}"
    figure.update_layout({f"yaxis{suffix}": parts["yaxis"]})
    figure.add_trace(parts["line"] | {"x": seconds(motion["frame"]), "y": drawn(motion[panel.column]), "yaxis": y})
    if panel.column == "speed_mps" and motion["speed_limit_mps"].count():
        figure.add_trace(LIMIT | {"x": seconds(motion["frame"]), "y": motion["speed_limit_mps"].to_list(), "yaxis": y})
    for threshold in panel.thresholds:
        figure.add_shape(SHAPES["threshold"], yref=y, y0=threshold, y1=threshold)
    for kind in (kind for kind in EVENT_KINDS if kind.name in panel.kinds):
        for forced, marks in zip((False, True), event_marks(kind), strict=True):
            if (own := events.filter(kind=kind.name, forced=forced)).is_empty():
                continue
            text = [f"{marks['name']}: {kind.measure} {peak:.2f} {kind.unit}" for peak in own["peak"]]
            places = {"x": seconds(own["worst_frame"]), "y": drawn(own["worst_value"])}
            figure.add_trace(marks | places | {"text": text, "yaxis": y})
            for start, end in zip(seconds(own["start_frame"]), seconds(own["end_frame"] + 1), strict=True):
                figure.add_shape(SHAPES["shade"], yref=f"{y} domain", x0=start, x1=end)
