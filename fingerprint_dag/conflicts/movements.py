"""Every road user of a recording as a box in each frame, and the paths that the boxes follow."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.conflicts.boxes import Boxes, Numbers, Rows, Vectors
from fingerprint_dag.schema import FRAME_RATE_HZ, PLACE, Recording, with_all_columns, with_place
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.road.plane import SIDESTEP_M
from fingerprint_dag.trajectories.runs import Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth
from fingerprint_dag.trajectories.traffic.context import ASSUMED_WIDTH_M

# What is read of the frames' context. The rest is the recording's own, so that it is not held twice.
MOVEMENT_COLUMNS = ["position_m", "lateral_m", "speed_mps", "lateral_speed_mps", "gap_m", "leader_speed_mps"]
_OWN_COLUMNS = [
    *("vehicle_id", "frame", "track", "studied", "vehicle_class", "length_m", "width_m", "direction", "lane"),
    *("on_ramp", "position_m", "lateral_m", *PLACE),
]
PERSON_M = 0.5  # the side of the box of a pedestrian or cyclist whose size is unknown: a body's width
OTHER_WAY = np.radians(30)  # headings further apart than this are not those of one road, as in FHWA's SSAM


def why_no_plane(recording: Recording) -> str | None:
    """Why conflicts cannot be sought in this recording, if they cannot."""
    frames, info = recording.frames, recording.info
    if info.own_sensors or info.joined or info.satellite_fixes:
        return "vehicles that log themselves do not show to a metre where the others are"
    if not has_own_plane(frames) and not (frames["position_m"].count() and frames["lateral_m"].count()):
        return "the source gives neither x and y, nor a position along the road and across it"
    if frames["vehicle_id"].first() == frames["vehicle_id"].last():
        return "a recording has only one road user"
    return None


def has_own_plane(frames: pl.DataFrame) -> bool:
    return "x_m" in frames and "heading_deg" in frames and frames["heading_deg"].count() > 0


def with_known_place(recording: Recording, context: pl.DataFrame) -> pl.DataFrame:
    return context.drop_nulls(["x_m", "y_m"] if has_own_plane(recording.frames) else ["position_m", "lateral_m"])


def placed_between(recording: Recording, context: pl.DataFrame, first: float, last: float) -> pl.DataFrame:
    """What `Movements` needs of these frames. `context` has the MOVEMENT_COLUMNS of the recording, row for row."""
    wanted = recording.frames["frame"].is_between(first, last)
    own = with_all_columns(recording.frames).select(pl.selectors.by_name(_OWN_COLUMNS, require_all=False))
    rows = with_place(own.filter(wanted).rechunk()).with_columns(*context.filter(wanted).rechunk())
    return with_known_place(recording, rows)


class Movements:
    """Rows are those of `frames`: some of the recording's context, each with a known place."""

    def __init__(self, recording: Recording, frames: pl.DataFrame, settings: ObservationSettings) -> None:
        in_plane = has_own_plane(recording.frames)
        self.frames = frames
        self.frame = frames["frame"].to_numpy()
        self.vehicle = frames["vehicle_id"].rle_id().to_numpy()
        self.tracks = Runs.starting(
            changes(frames["track"].to_numpy()) | changes(self.frame - np.arange(frames.height))
        )
        self.speed = frames["speed_mps"].fill_null(0).clip(0).to_numpy()
        self.distance = self.speed.cumsum(dtype=np.float64) / FRAME_RATE_HZ  # rises down the whole table

        self.is_person = (frames["vehicle_class"] == "other").fill_null(False).to_numpy()
        length, width = frames["length_m"].to_numpy(), frames["width_m"].to_numpy()
        is_point = self.is_person & np.isnan(length)  # its place is its middle, and not its front
        length = np.where(is_point, PERSON_M, np.nan_to_num(length, nan=settings.assumed_length_m))
        width = np.where(self.is_person & np.isnan(width), PERSON_M, np.nan_to_num(width, nan=ASSUMED_WIDTH_M))
        if in_plane:  # one that never moves may stand any way round, so only a square of its width is certain
            unturned = frames["heading_deg"].is_null().to_numpy()
            length, is_point = np.where(unturned, width, length), is_point | unturned
        front, heading, velocity = self._in_plane(length, settings.smoothing_frames) if in_plane else self._along_road()
        self.boxes = Boxes(front - heading * length / 2 * ~is_point, heading, velocity, length / 2, width / 2)

    def _along_road(self) -> tuple[Vectors, Vectors, Vectors]:
        """Boxes stay in line with the road, since a slow vehicle's sideways jitter would spin them."""
        along, across, sideways, way = (
            self.frames[name].fill_null(0).to_numpy()
            for name in ("position_m", "lateral_m", "lateral_speed_mps", "direction")
        )
        return (along + 1j * across) * way, way.astype(np.complex64), (self.speed + 1j * sideways) * way

    def _in_plane(self, length: Numbers, window: int) -> tuple[Vectors, Vectors, Vectors]:
        """A vehicle's rear follows its front, so it points along the chord of the last length of its path.

        A simulator's lane change in one frame is no part of that path, and is not smoothed.
        """
        front = self.frames["x_m"].to_numpy() + 1j * self.frames["y_m"].to_numpy()
        course = np.exp(1j * np.radians(90 - self.frames["heading_deg"].fill_null(90).to_numpy()))
        steps, expected = np.diff(front, prepend=front[:1]), course * self.speed / FRAME_RATE_HZ
        path = np.where(np.abs(steps - expected) > SIDESTEP_M, expected, steps).cumsum()
        east, north = (smooth(axis, self.tracks.numbers(), window) for axis in (path.real, path.imag))
        noise = np.nan_to_num(path - (east + 1j * north))
        front, path = front - noise, path - noise
        chord = path - path[self.rows_after(np.arange(len(front)), -length)]
        size = np.abs(chord)
        heading = np.divide(chord, size, out=course, where=size > np.maximum(length / 2, 2 * PERSON_M))
        return front, heading, heading * self.speed

    @cached_property
    def seconds(self) -> Runs:
        """The rows of each track in each second of the clock."""
        starts = self.frame % FRAME_RATE_HZ == 0
        starts[self.tracks.starts] = True
        return Runs.starting(starts)

    def ends(self, rows: Rows) -> tuple[Rows, Rows]:
        """The first and the last row of each one's track."""
        track = self.tracks.holding(rows)
        return self.tracks.starts[track], self.tracks.ends[track]

    def rows_after(self, rows: Rows, metres: Numbers | float) -> Rows:
        """Where each has come this much further, or as far as its track goes."""
        return np.searchsorted(self.distance, self.distance[rows] + metres).clip(*self.ends(rows))

    def abreast(self, rows: Rows, points: Vectors) -> Rows:
        """Near each row, the one in which its centre draws level with a point."""
        for _ in range(2):  # the second step allows for a bend
            rows = self.rows_after(rows, self.seen_from(rows, points).real)
        return rows

    def seen_from(self, rows: Rows, points: Vectors) -> Vectors:
        """Metres ahead, and as the imaginary part metres to the left."""
        return (points - self.boxes.centre[rows]) * self.boxes.heading[rows].conj()

    def angle(self, one: Rows, other: Rows) -> Numbers:
        return np.abs(np.angle(self.boxes.heading[one] * self.boxes.heading[other].conj()))

    def together(self, one: Rows, other: Rows, metres: Numbers | float) -> tuple[Rows, Rows]:
        """From one spot, both equally far along their own paths: `metres`, or as far as the shorter track goes."""
        one = self.abreast(one, self.boxes.centre[other])
        for rows in (one, other):
            metres = np.clip(metres, *(self.distance[end] - self.distance[rows] for end in self.ends(rows)))
        return self.rows_after(one, metres), self.rows_after(other, metres)

    def are_apart(self, one: Rows, other: Rows, clearance_m: float) -> NDArray[np.bool_]:
        """Whether the two head different ways, or have this much room between their sides."""
        aside = np.abs(self.seen_from(one, self.boxes.centre[other]).imag)
        room = aside - self.boxes.half_width[one] - self.boxes.half_width[other]
        return (room > clearance_m) | (self.angle(one, other) > OTHER_WAY)
