"""One small made-up scene, known in closed form at any rate, and the same scene as each format writes it."""

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.schema import METRES_PER_FOOT
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

US101_ORIGIN_MS = 1118846978900
LANE_WIDTH_M = 3.6
TRUCK = 4
LANE_CHANGER = 3
LANE_CHANGE_S = 17.27
EDGE_LENGTH_M = 500


def scene(vehicles=6, seconds=40, rate_hz=10):
    """Vehicles in lanes 1 and 2, each 25 m behind the one before. `position` is the front's, in metres."""
    step = np.arange(round(seconds * rate_hz) + 1)
    vehicle, step = np.repeat(np.arange(1, vehicles + 1), len(step)), np.tile(step, vehicles)
    time = step / rate_hz
    phase = 0.5 * time + vehicle
    lane = 1 + (vehicle + 1) % 2
    changing = (vehicle == LANE_CHANGER) * (1 + np.tanh(time - LANE_CHANGE_S)) / 2
    rows = pl.DataFrame(
        {
            "vehicle": vehicle,
            "step": step,
            "time": time,
            "position": 25.0 * (vehicles - vehicle) + 20 + 20 * time + 3 * np.sin(phase),
            "lateral": LANE_WIDTH_M * (lane - 0.5 + changing) + 0.2 * np.sin(0.9 * time + 2 * vehicle),
            "speed": 20 + 1.5 * np.cos(phase),
            "accel": -0.75 * np.sin(phase),
            "lane": lane + (changing > 0.5),
            "length": np.where(vehicle == TRUCK, 12.0, 4.0 + vehicle % 5 / 5),
            "width": np.where(vehicle == TRUCK, 2.5, 1.8),
            "truck": vehicle == TRUCK,
        }
    )
    ahead = pl.col("vehicle", "position", "length").shift().over("step", "lane").name.prefix("ahead_")
    return rows.with_columns(ahead).with_columns(spacing=pl.col("ahead_position") - pl.col("position"))


def as_ngsim(rows, origin_ms=US101_ORIGIN_MS, location=None, unit_m=METRES_PER_FOOT):
    """The 18 columns of a freeway file, and `Location` if one is given."""

    def scaled(name, decimals):
        return (pl.col(name) / unit_m).round(decimals).fill_null(0)

    table = rows.select(
        Vehicle_ID="vehicle",
        Frame_ID="step",
        Total_Frames=pl.len().over("vehicle"),
        Global_Time=origin_ms + 100 * pl.col("step"),
        Local_X=scaled("lateral", 3),
        Local_Y=scaled("position", 3),
        Global_X=(6451100 + pl.col("position")).round(3),
        Global_Y=(1873300 + pl.col("lateral")).round(3),
        v_Length=scaled("length", 2),
        v_Width=scaled("width", 2),
        v_Class=2 + pl.col("truck").cast(pl.Int64),
        v_Vel=scaled("speed", 2),
        v_Acc=scaled("accel", 2),
        Lane_ID="lane",
        Preceding=pl.col("ahead_vehicle").fill_null(0),
        Following=0,
        Space_Headway=scaled("spacing", 2),
        Time_Headway=(pl.col("spacing") / pl.col("speed")).round(2).fill_null(0),
    )
    return table.with_columns(Location=pl.lit(location)) if location else table


def write_highd(folder, rows, towards_minus_x=False, rate_hz=25, centred=False):
    """The three files of recording 01, from a scene at `rate_hz`. `centred` makes them AD4CHE's."""
    sign, corner = -1 if towards_minus_x else 1, 0 if centred else 0.5
    centre = pl.col("position") - pl.col("length") / 2
    tracks = rows.select(
        frame="step",
        id="vehicle",
        x=(1000 * towards_minus_x + sign * centre - corner * pl.col("length")).round(2),
        y=(20 + sign * pl.col("lateral") - corner * pl.col("width")).round(2),
        width="length",
        height="width",
        xVelocity=(sign * pl.col("speed")).round(2),
        xAcceleration=(sign * pl.col("accel")).round(2),
        dhw=(pl.col("spacing") - pl.col("ahead_length")).round(2).fill_null(0),
        precedingId=pl.col("ahead_vehicle").fill_null(0),
        laneId=4 + sign * pl.col("lane"),
    )
    tracks = tracks.with_columns(orientation=0.0, ego_offset=0.0) if centred else tracks
    tracks.write_csv(folder / "01_tracks.csv")
    kind = pl.when("truck").then(pl.lit("Truck")).otherwise(pl.lit("Car")).alias("class")
    rows.select(pl.col("vehicle").alias("id"), kind).unique(maintain_order=True).write_csv(folder / "01_tracksMeta.csv")
    (folder / "01_recordingMeta.csv").write_text(f"id,frameRate,locationId,startTime\n1,{rate_hz},2,08:38\n")
    return folder / "01_tracks.csv"


def as_sumo(rows):
    """Floating-car rows. The road loses an unused lane on the right between its two edges."""
    upstream = pl.col("position") < EDGE_LENGTH_M
    return rows.sort("step", "vehicle").select(
        timestep_time=pl.col("time").round(2),
        vehicle_id=pl.format("veh.{}", "vehicle"),
        vehicle_x=pl.col("position").round(2),
        vehicle_y=-pl.col("lateral").round(2),
        vehicle_type=pl.format("type{}", "vehicle"),
        vehicle_speed=pl.col("speed").round(2),
        vehicle_lane=pl.when(upstream)
        .then(pl.format("up_stream_{}", 3 - pl.col("lane")))
        .otherwise(pl.format("down_{}", 2 - pl.col("lane"))),
        vehicle_acceleration=pl.col("accel").round(2),
        vehicle_leaderID=pl.format("veh.{}", "ahead_vehicle"),
        vehicle_leaderGap=(pl.col("spacing") - pl.col("ahead_length")).round(2).fill_null(-1),
    )


def sumo_xml(table):
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<fcd-export>"]
    for (time,), step in table.partition_by("timestep_time", as_dict=True, include_key=False).items():
        lines.append(f'<timestep time="{time}">')
        for row in step.cast(pl.String).fill_null("").iter_rows(named=True):
            attributes = " ".join(f'{name.removeprefix("vehicle_")}="{value}"' for name, value in row.items())
            lines.append(f"<vehicle {attributes}/>")
        lines.append("</timestep>")
    return "\n".join([*lines, "</fcd-export>"])


def sumo_routes(rows):
    types = rows.select("vehicle", "length", "width", "truck").unique(maintain_order=True).rows()
    lines = (
        f'<vType id="type{vehicle}" length="{length}" width="{width}" vClass="{"truck" if truck else "passenger"}"/>'
        for vehicle, length, width, truck in types
    )
    return f"<routes>{''.join(lines)}</routes>"


def as_tgsim(rows, heading_deg=0.0, radius_m=None, run=1):
    """Centres in a picture, on a road that starts at `heading_deg` and may be an arc. Ids start at 0."""
    along, across = (rows["position"] - rows["length"] / 2).to_numpy(), rows["lateral"].to_numpy()
    point = along - 1j * across
    if radius_m:
        point = 1j * radius_m - 1j * (radius_m + across) * np.exp(1j * along / radius_m)
    point = 1500 + 1500j + point * np.exp(1j * np.radians(heading_deg))
    return rows.select(
        id=pl.col("vehicle") - 1,
        time=pl.col("time").round(1),
        xloc_kf=point.real.round(3),
        yloc_kf=point.imag.round(3),
        lane_kf=-pl.col("lane"),
        speed_kf=pl.col("speed").round(2),
        acceleration_kf=pl.col("accel").round(2),
        length_smoothed="length",
        width_smoothed="width",
        type_most_common=pl.when("truck").then(pl.lit("large-vehicle")).otherwise(pl.lit("small-vehicle")),
        acc=pl.lit("no"),
        run_index=run,
    )


def saved(table, path, **options):
    table.write_csv(path, **options)
    return path


def load_all(source, **settings):
    """Every recording with its quality rows, from a table, a path or a list of paths."""
    source = source if isinstance(source, list | pl.DataFrame) else [source]
    return list(load_recordings(source, Settings(**settings)))


def load_one(source, **settings):
    """The only recording, and its measures by name. Those of its files are under `file:<name>`."""
    ((recording, quality),) = load_all(source, **settings)
    for rows in quality.partition_by("file"):
        values = dict(rows.select("measure", "value").rows())
        dropped = sum(value for name, value in values.items() if name.startswith("dropped_"))
        assert values["rows_read"] == values["rows_kept"] + dropped
    return recording, {f"file:{name}" if file else name: value for file, _, _, name, value, _ in quality.rows()}


def features(recording):
    return measure(recording, Settings()).segments.drop("site", "recording", "partition", "first_window")


def times(seconds, rate_hz=10):
    return np.arange(round(seconds * rate_hz)) / rate_hz


def braking(time, speed, rate, start_s):
    """The distance driven and the speed of a vehicle that cruises, and from `start_s` brakes to a stop."""
    slowing = np.clip(time - start_s, 0, speed / rate)
    return speed * (np.minimum(time, start_s) + slowing) - rate * slowing**2 / 2, speed - rate * slowing


def floating_cars(time, vehicles):
    """SUMO's rows. `vehicles` maps an id to its columns, named without `vehicle_`; `at` is x + iy."""
    tables = []
    for name, columns in vehicles.items():
        at = np.broadcast_to(columns["at"], time.shape).astype(complex)
        given = {"id": name, "x": at.real.round(2), "y": at.imag.round(2), "type": "DEFAULT_VEHTYPE", **columns}
        table = {f"vehicle_{key}": value for key, value in given.items() if key != "at"}
        tables.append(pl.DataFrame({"timestep_time": time.round(2), **table}))
    return pl.concat(tables, how="diagonal_relaxed").sort("timestep_time", maintain_order=True)


def with_cells(table, column, rows, values):
    return table.with_columns(table[column].clone().scatter(rows, values))
