"""The job in DuckDB's SQL.

Frames are sorted once. Tracks and lane flicker are settled on the small table of stays in a lane, and segments are
pooled from the sums of their sub-windows.
"""

from pathlib import Path

import duckdb

from benchmarks.peers import job
from benchmarks.peers.job import FOOT, WINDOW, WINDOWS_PER_SEGMENT, WINDOWS_PER_STEP

TYPES = (
    dict.fromkeys([*job.NEEDED_COLUMNS, "Total_Frames"], "FLOAT")
    | dict.fromkeys(["Vehicle_ID", "Frame_ID"], "INTEGER")
    | {"v_Class": "TINYINT", "Lane_ID": "SMALLINT", "Global_Time": "BIGINT"}
    | {"Location": "ENUM('i-80', 'lankershim', 'peachtree', 'us-101')"}
)


def _alike(name: str) -> str:
    return f"a.{name} < 2 * b.{name} AND b.{name} < 2 * a.{name}"


def _between(name: str) -> str:
    return f"(a.{name} + weight * (b.{name} - a.{name}))::FLOAT"


SORTED = f"""
CREATE TABLE sorted AS
SELECT Location AS site, Global_Time - 100 * Frame_ID AS origin, Vehicle_ID AS vehicle_id, Frame_ID AS frame,
    Lane_ID AS lane, Local_Y, Local_X, v_Vel, v_Acc, v_length, v_Width, Preceding, Space_Headway, Time_Headway
FROM read_csv($source, header = true, delim = ',', quote = '"', thousands = $mark, types = $types, sample_size = 1)
WHERE v_Class = {job.CAR} AND abs(v_Acc) <= {job.MAX_ACCEL} AND v_Vel BETWEEN 0 AND {job.MAX_SPEED}
ORDER BY origin, vehicle_id, frame
"""

# A window with no order of its own streams over the table as it is stored.
MARKED = """
CREATE VIEW marked AS
SELECT *, rowid AS row, CASE WHEN origin = lag(origin) OVER () AND vehicle_id = lag(vehicle_id) OVER ()
    THEN frame - lag(frame) OVER () ELSE -1 END AS step
FROM sorted
"""

# Each missing frame takes the nearer row, with its motion interpolated, and its headways too behind one leader.
BRIDGED = f"""
CREATE TABLE bridged AS
WITH pairs AS (
    SELECT a, b, count, count / gap.step AS weight, if(weight < 0.5, a, b) AS near,
        a.Preceding = b.Preceding AND {_alike("Space_Headway")} AS one_leader
    FROM (
        SELECT row, step, unnest(range(1, step))::INT AS count FROM marked WHERE step BETWEEN 2 AND {job.LONGEST_STEP}
    ) gap
    JOIN sorted a ON a.rowid = gap.row - 1 JOIN sorted b ON b.rowid = gap.row
)
SELECT a.origin, a.vehicle_id, a.frame + count AS frame, near.v_length, near.v_Width, near.Preceding,
    {", ".join(f"{_between(name)} AS {name}" for name in ("Local_Y", "Local_X", "v_Vel", "v_Acc"))},
    if(one_leader, {_between("Space_Headway")}, near.Space_Headway) AS Space_Headway,
    if(one_leader AND {_alike("Time_Headway")}, {_between("Time_Headway")}, near.Time_Headway) AS Time_Headway
FROM pairs
"""

STAYS = f"""
CREATE TABLE stays AS
WITH edges AS (
    SELECT site, origin, vehicle_id, lane, step NOT BETWEEN 1 AND {job.LONGEST_STEP} AS is_first,
        if(is_first, m.frame, m.frame - step // 2) AS frame,
        if(is_first, lag(m.frame) OVER (), m.frame - step // 2 - 1) AS frame_before
    FROM marked m WHERE step <> 0 QUALIFY is_first OR lane <> lag(lane) OVER ()
), spans AS (
    SELECT *, (sum(is_first::INT) OVER in_order)::INT AS track,
        coalesce(lead(frame_before) OVER in_order, (SELECT frame FROM sorted ORDER BY rowid DESC LIMIT 1)) AS last_frame
    FROM edges WINDOW in_order AS (ORDER BY origin, vehicle_id, frame)
), settled AS (
    SELECT * REPLACE (
        last_value(CASE WHEN is_first OR last_frame - frame + 1 >= {job.MIN_LANE_STAY} THEN lane END IGNORE NULLS)
        OVER (PARTITION BY track ORDER BY frame) AS lane)
    FROM spans
)
SELECT site, origin, vehicle_id, frame AS first_frame, last_frame, lane, track,
    coalesce(lane <> lag(lane) OVER (PARTITION BY track ORDER BY frame), false) AS is_change,
    min(frame) OVER (PARTITION BY track) AS track_start, max(last_frame) OVER (PARTITION BY track) AS track_end,
    timezone('{job.TIME_ZONE}', to_timestamp(if(origin < {job.SHORT_CLOCK}, origin, origin / 1000))) AS started,
    strftime(started, '%Y-%m-%d %H:%M:%S') AS recording
FROM settled
"""

FRAMES = f"""
CREATE VIEW frames AS
SELECT s.site, s.recording, s.vehicle_id, frame, track, track_start,
    (Local_Y * {FOOT})::FLOAT AS position_m, (Local_X * {FOOT})::FLOAT AS lateral_m,
    (v_Vel * {FOOT})::FLOAT AS speed_mps, (v_Acc * {FOOT})::FLOAT AS accel_mps2,
    s.lane, is_change AND frame = first_frame AS lane_change,
    (v_length * {FOOT})::FLOAT AS length_m, (v_Width * {FOOT})::FLOAT AS width_m,
    nullif(Preceding, 0)::INT AS leader_id,
    CASE WHEN Space_Headway > 0 THEN (Space_Headway * {FOOT})::FLOAT END AS spacing_m,
    CASE WHEN Space_Headway > 0 AND Time_Headway > 0 AND Time_Headway < {job.STANDING_STILL}
        THEN Time_Headway END AS time_headway_s
FROM (FROM marked WHERE step <> 0 UNION ALL BY NAME FROM bridged) m JOIN stays s
    ON m.origin = s.origin AND m.vehicle_id = s.vehicle_id AND frame BETWEEN first_frame AND last_frame
"""

# Each sub-window's sums, and the aggregate that pools them over a segment.
MOMENTS = {
    **{f"{name}_n": (f"count({column})", "sum") for name, column in job.QUANTITIES.items()},
    **{f"{name}_1": (f"sum({column})", "sum") for name, column in job.QUANTITIES.items()},
    **{f"{name}_2": (f"sum({column}::DOUBLE * {column})", "sum") for name, column in job.QUANTITIES.items()},
    "accel_3": ("sum(accel_mps2::DOUBLE * accel_mps2 * accel_mps2)", "sum"),
    "accel_max": ("max(accel_mps2)", "max"),
    "accel_min": ("min(accel_mps2)", "min"),
    "space_headway_min": ("min(spacing_m)", "min"),
    "time_headway_min": ("min(time_headway_s)", "min"),
    "hard_accels": (f"sum((accel_mps2 > {job.HARD_ACCEL_MPS2})::INT)::INT", "sum"),
    "hard_brakes": (f"sum((accel_mps2 < -{job.HARD_ACCEL_MPS2})::INT)::INT", "sum"),
    "critical": ("sum(coalesce(time_headway_s < 1, false)::INT)::INT", "sum"),
    "lane_changes": ("sum(lane_change::INT)::INT", "sum"),
}

WINDOWS = f"""
CREATE TABLE windows AS
SELECT track, (frame - track_start) // {WINDOW} AS place,
    {", ".join(f"{total} AS {name}" for name, (total, _) in MOMENTS.items())},
    arg_min(length_m, frame) AS vehicle_length, arg_min(width_m, frame) AS vehicle_width
FROM frames GROUP BY ALL HAVING accel_n = {WINDOW}
"""

TRACKS = """
CREATE TABLE tracks AS
SELECT track, site, recording, vehicle_id, track_start, track_end, epoch(started::TIME) AS clock_s
FROM stays WHERE first_frame = track_start
"""

SUB_WINDOW_SUMS = f"""
SELECT site, recording, vehicle_id, track_start + place * {WINDOW} AS start_frame, windows.* EXCLUDE (track, place)
FROM windows JOIN tracks USING (track)
"""

POOLED = f"""
CREATE VIEW pooled AS
SELECT track, first_place AS place, {", ".join(f"{pool}({name}) AS {name}" for name, (_, pool) in MOMENTS.items())},
    arg_min(vehicle_length, w.place) AS vehicle_length, arg_min(vehicle_width, w.place) AS vehicle_width
FROM (
    SELECT *, (place // {WINDOWS_PER_STEP} - back) * {WINDOWS_PER_STEP} AS first_place
    FROM windows, range({WINDOWS_PER_SEGMENT // WINDOWS_PER_STEP}) steps(back)
) w
WHERE first_place >= 0 GROUP BY track, first_place HAVING count(*) = {WINDOWS_PER_SEGMENT}
"""

LABELS = """
WITH limits AS (
    SELECT quantile_cont(accel_var, 0.8) AS accel, quantile_cont(lane_change_count, 0.8) AS lanes,
        quantile_cont(time_headway_mean, 0.2) AS headway
    FROM segments
)
SELECT site, recording, vehicle_id, start_frame, accel_var > accel AS high_accel_var,
    lane_change_count > lanes AS many_lane_changes, time_headway_mean < headway AS short_time_headway,
    coalesce(high_accel_var OR many_lane_changes OR short_time_headway, false) AS aggressive
FROM segments, limits
"""


def _segment_features() -> str:
    def spread(name: str) -> str:
        mean, square = f"{name}_1 / nullif({name}_n, 0)", f"{name}_2 / nullif({name}_n, 0)"
        variance = f"{square} - {name}_mean * {name}_mean"
        return f"""{mean} AS {name}_mean, if({variance} <= 1e-13 * {square}, 0, {variance}) AS {name}_var,
            sqrt({name}_var) AS {name}_std"""

    return f"""
    SELECT * EXCLUDE (lateral_mean, lateral_var) FROM (
        SELECT site, recording, vehicle_id, track_start + place * {WINDOW} AS start_frame,
            {", ".join(map(spread, job.QUANTITIES))},
            accel_max, accel_min, space_headway_min, time_headway_min, vehicle_length, vehicle_width,
            if(accel_var = 0, 0, (accel_3 / accel_n - accel_mean * (3 * accel_var + accel_mean * accel_mean))
                / (accel_var * accel_std)) AS accel_skew,
            100 * hard_accels / accel_n AS hard_accel_pct, 100 * hard_brakes / accel_n AS hard_brake_pct,
            if(speed_mean = 0, 0, speed_std / speed_mean) AS speed_cv,
            lane_changes::DOUBLE AS lane_change_count, 600 * lane_changes / accel_n AS lane_change_rate,
            100 * critical / nullif(space_headway_n, 0) AS critical_headway_pct,
            (clock_s + start_frame / 10) / 86400 % 1 AS time_of_day
        FROM pooled JOIN tracks USING (track)
    )"""


def run(source: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(config={"temp_directory": str(out / "spill")}) as database:
        try:  # looking for thousands separators slows the parser, so a file without them is spared that
            database.execute(SORTED, {"source": str(source), "types": TYPES, "mark": ""})
        except duckdb.ConversionException:
            database.execute(SORTED, {"source": str(source), "types": TYPES, "mark": ","})
        for statement in (MARKED, BRIDGED, STAYS, FRAMES, WINDOWS, TRACKS, POOLED):
            database.execute(statement)
        database.execute(f"CREATE TABLE segments AS {_segment_features()}")
        tables = {
            "trajectories": "SELECT * EXCLUDE (track_start) FROM frames",
            "sub_window_sums": SUB_WINDOW_SUMS,
            "segment_features": "FROM segments",
            "labels": LABELS,
        }
        for name, query in tables.items():
            database.sql(query).write_parquet(str(out / f"{name}.parquet"), compression="uncompressed")


if __name__ == "__main__":
    job.main(run)
