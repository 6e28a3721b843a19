"""What reading a file found. It follows from the file's content and the settings, never from its name."""

from typing import Literal

from pydantic import BaseModel


class Conventions(BaseModel, frozen=True):
    """How a format's rows are to be understood."""

    format: str
    simulated: bool = False
    tick_s: float = 0.1  # what one step of the `frame` column lasts
    centred: bool = False  # positions are of the vehicle's centre, not its front
    signed: bool = False  # speed and acceleration may follow the axis, not the direction of travel
    clock_s: float | None = None  # local seconds after midnight at frame 0, where metadata gives it
    dated: bool = False  # its times are dates, which give `clock_s` once their zone is known
    epoch_s: float | None = None  # the Unix time of frame 0, where UTC is known
    naive_s: float | None = None  # the same by its own clock, where it has dates of an unknown zone
    ramp_lanes: tuple[int, ...] = ()
    stand_in_site: bool = False  # the site is the format's default, and names no one road
    exact: bool = False  # a simulator's own output, with no flicker or jitter
    whole_traffic: bool | None = None  # whether every vehicle on the road is there, where the format settles it
    sampled: bool = False  # the file says that it holds only some of the vehicles
    # Ids are numbered as vehicles enter, so unused numbers show a subset: every number is used, or most are.
    numbering: Literal["every", "most"] | None = None
    satellite_fixes: bool = False  # `x` and `y` come from each vehicle's own receiver, and drift
    max_speed_mps: float = 100  # what no car does
    rate_assumed: bool = False  # nothing in the file states `tick_s`, so the motion may correct it
    speed_unit_stated: bool = True  # if not, the speeds are a guess that the positions have to confirm
    trip: bool = False  # the rows are those of one vehicle, which is named after the file
    cleaned: bool = False  # the rows are those of our own `trajectories` table, and `Part.run` names their recording


class Clock(BaseModel, frozen=True):
    """Where a part lies in time, in Unix milliseconds."""

    zone: str | None
    numbered: bool  # the frames are the source's own; otherwise they were counted on the clock
    origin_ms: int  # the time of frame 0; its least value where the clock drifts
    last_origin_ms: int


class Part(BaseModel, frozen=True):
    """Rows of one file that belong to one recording."""

    name: str
    site: str
    conventions: Conventions
    clock: Clock | None = None
    member: str = ""  # the path inside an archive
    sheet: str = ""
    table: int = 1  # counts the tables of the file
    run: str = ""  # what the table itself calls the recording
    trip: int = 0  # counts the trips of a log that has several
    rows: int = 0
    first_frame: int = 0
    last_frame: int = 0
    checksum: int = 0  # of its rows, where no clock can show that another part is a copy


class Finding(BaseModel, frozen=True):
    measure: str
    value: float
    note: str | None = None


class SourceReport(BaseModel, frozen=True):
    rows: int  # rows read; those in no part are counted in the `dropped_*` findings
    simulated: bool
    parts: list[Part]
    findings: list[Finding] = []
