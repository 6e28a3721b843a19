"""Files whose columns contradict each other: read right where the evidence settles it, and otherwise refused.

Each check is a median over a sample, so that bad cells and jumps, which are dealt with later, do not sway it.
"""

import numpy as np
import polars as pl

from fingerprint_dag.schema import METRES_PER_FOOT
from fingerprint_dag.sources.formats import ngsim
from fingerprint_dag.sources.geodesy import east_north
from fingerprint_dag.sources.parts import BadContentError
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.sources.units import SPEED
from fingerprint_dag.trajectories.merging.headway_checks import reconcile_headways
from fingerprint_dag.trajectories.merging.motion_samples import MotionSamples
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.road.links import chain_links

# Most wrong units are at least 1.2 apart, as 25 Hz is from 30 Hz. Speedometers err by under a tenth.
_AGREEING = (0.87, 1.15)
# Accelerometers and radars are rough, but feet, km/h, g and the wrong sign are further off than this.
_AGREEING_ROUGHLY = (0.46, 2.1)
_FASTEST_MEDIAN_MPS = 60  # 216 km/h, which nobody keeps up for half a drive
_USUAL_RATES_HZ = (1, 2, 2.5, 4, 5, 10, 12.5, 15, 20, 24, 25, 30, 50, 60)
_KM_H, _MPH = SPEED["km/h"], SPEED["mph"]
_KM_H_IN_FT_S = _KM_H / METRES_PER_FOOT
_MIX_UPS = {
    _KM_H_IN_FT_S: "speeds in km/h were taken for ft/s",
    _KM_H: "speeds were in km/h",
    _MPH: "speeds were in mph",
    METRES_PER_FOOT / _MPH: "speeds in ft/s were taken for mph",
    _MPH / METRES_PER_FOOT: "speeds in mph were taken for ft/s",
    METRES_PER_FOOT: "positions were in metres and speeds in feet",
    1 / METRES_PER_FOOT: "positions were in feet and speeds in metres",
    _MPH / _KM_H: "speeds in mph were taken for km/h",
    1 / _KM_H: "speeds in m/s were taken for km/h",
}
_SPEED_UNITS = ("km/h", "mph", "knots", "m/s")
# No road fits into this many metres, and no recording spans as many degrees.
_DEGREES_EXTENT = 1


def reconcile(rows: pl.DataFrame, conventions: Conventions, quality: QualityReport) -> tuple[pl.DataFrame, Conventions]:
    """Rows in order of vehicle and frame, now in metres and agreeing with themselves, and the rate that fits them."""
    rows = chain_links(_in_metres(rows), conventions.tick_s)
    samples = MotionSamples(rows, conventions.tick_s)
    ratio = samples.covered_over_driven()
    if not conventions.speed_unit_stated and "speed_mps" in rows and (ratio is None or not agree(ratio)):
        raise unconfirmed_speeds(ratio)
    if ratio is not None and _disagree(ratio, conventions):
        conventions = _with_evident_rate(conventions, ratio, quality)
        samples = MotionSamples(rows, conventions.tick_s)
    if conventions.exact:
        return rows, conventions
    if ratio is None:
        require_likely_speed(samples.median_speed() or 0, conventions)
    gain = samples.reported_over_actual_speed_change()
    if gain is not None and not agree_roughly(gain):
        cause = f"is {gain:.2f} times what the speeds show"
        if ratio is None and gain != 0:
            raise BadContentError(
                f"its acceleration {cause}, and no position says which is right. {_remedy(conventions)}"
            )
        quality.add("accel_contradicted", 1, f"Acceleration {cause}, so it is not used. Check its unit and sign.")
        rows = rows.drop("accel_mps2")
    return reconcile_headways(rows, conventions, ratio is not None, quality), conventions


def agree(ratio: float) -> bool:
    """Whether positions that cover this multiple of the road that the speeds imply bear them out."""
    return _AGREEING[0] < ratio < _AGREEING[1]


def agree_roughly(ratio: float) -> bool:
    return _AGREEING_ROUGHLY[0] < ratio < _AGREEING_ROUGHLY[1]


def _disagree(ratio: float, conventions: Conventions) -> bool:
    # Only a tenth lies between km/h and ft/s, but NGSIM's speeds come from its positions and match them exactly.
    in_km_h = conventions.format == ngsim.FORMAT and abs(ratio / _KM_H_IN_FT_S - 1) < 0.01
    return in_km_h or not agree(ratio)


def require_likely_speed(median_mps: float, conventions: Conventions) -> None:
    """With no positions, a wrong unit of speed shows only by its sheer size."""
    if median_mps > _FASTEST_MEDIAN_MPS:
        raise BadContentError(
            f"half its speeds are {median_mps:.0f} m/s or more, as if they were km/h. {_remedy(conventions)}"
        )


def contradicted_speeds(ratio: float, conventions: Conventions) -> BadContentError:
    amount = f"cover {ratio:.2f} times the road that their speeds imply" if ratio < 100 else "move at a speed of 0"
    return BadContentError(f"positions contradict speeds: vehicles {amount}{_mix_up(ratio)}. {_remedy(conventions)}")


def unconfirmed_speeds(ratio: float | None) -> BadContentError:
    """For speeds of no stated unit, which were taken for m/s."""
    unit = min(_SPEED_UNITS, key=lambda unit: abs(np.log(SPEED[unit] / (ratio or SPEED["km/h"]))))
    if ratio and agree(ratio / SPEED[unit]):
        advice = f'Its positions suggest {unit}. If that is right, add the line map_speed_unit = "{unit}"'
    else:
        advice = 'Its positions do not show it. Add a line such as map_speed_unit = "km/h"'
    return BadContentError(f"nothing states the unit of its speed. {advice} to settings.toml, above any [table].")


def with_degrees_found(rows: pl.DataFrame, conventions: Conventions, quality: QualityReport) -> pl.DataFrame:
    """With `latitude` and `longitude` if the file gives degrees under any name, and with neither if it does not."""
    if "latitude" in rows and "longitude" in rows:
        if not _are_degrees(rows["latitude"], rows["longitude"]):
            raise BadContentError(
                "its latitudes and longitudes are not degrees. If they are metres, map x and y. If they are minutes "
                "or scaled, convert them to degrees, or name only the other columns in column_map."
            )
        return rows
    if "latitude" in rows or "longitude" in rows:
        rows = rows.drop("latitude", "longitude", strict=False)
    if "x_m" not in rows or "y_m" not in rows:
        return rows
    ratio = MotionSamples(rows, conventions.tick_s).covered_over_driven()
    orders = [order for order in (("y_m", "x_m"), ("x_m", "y_m")) if _are_degrees(*rows.select(order))]
    if orders and "speed_mps" not in rows.columns and 0 < _extent(rows["x_m"]) + _extent(rows["y_m"]) < _DEGREES_EXTENT:
        raise BadContentError("its x and y barely change, as if they were degrees. Map them as longitude and latitude.")
    if not orders or ratio is None or ratio > 0.001:
        return rows
    candidates = [rows.rename({latitude: "latitude", longitude: "longitude"}) for latitude, longitude in orders]
    errors = [
        abs((MotionSamples(_in_metres(one), conventions.tick_s).covered_over_driven() or 0) - 1) for one in candidates
    ]
    quality.add("read_as_degrees", 1, "The speeds show that x and y are longitude and latitude, which were projected.")
    # Longitude is x by custom, so the other order has to fit clearly better.
    return candidates[-1] if errors[-1] < errors[0] - 0.02 else candidates[0]


def _are_degrees(latitude: pl.Series, longitude: pl.Series) -> bool:
    possible = (np.abs(latitude.to_numpy()) <= 90) & (np.abs(longitude.to_numpy()) <= 360)
    return bool(2 * possible.sum() > latitude.count())


def _extent(values: pl.Series) -> float:
    return float(np.ptp(np.nanquantile(values.to_numpy(), [0.01, 0.99])))


def _in_metres(rows: pl.DataFrame) -> pl.DataFrame:
    if "latitude" not in rows or "x_m" in rows:
        return rows
    east, north = east_north(rows["latitude"].to_numpy(), rows["longitude"].to_numpy())
    return rows.with_columns(x_m=pl.Series(east, nan_to_null=True), y_m=pl.Series(north, nan_to_null=True))


def _with_evident_rate(conventions: Conventions, ratio: float, quality: QualityReport) -> Conventions:
    """Positions and speeds disagree by `ratio`. That is settled only if a guessed rate is to blame."""
    assumed_hz = 1 / conventions.tick_s
    usual = (rate for rate in _USUAL_RATES_HZ if abs(rate * ratio / assumed_hz - 1) < 0.02)
    if conventions.rate_assumed and (rate := next(usual, None)):
        quality.add("rate_from_motion", rate, f"Positions and speeds show a rate of {rate:g} Hz, which is used.")
        return conventions.model_copy(update={"tick_s": 1 / rate})
    raise contradicted_speeds(ratio, conventions)


def _mix_up(ratio: float) -> str:
    return next((f", as if {cause}" for size, cause in _MIX_UPS.items() if abs(ratio / size - 1) < 0.04), "")


def _remedy(conventions: Conventions) -> str:
    if conventions.format == "mapped":
        return "Check map_speed_unit, map_length_unit, map_time_unit and map_rate_hz, or do not map the wrong column."
    return "Give all columns in the format's units and rate, or remove the one that is wrong."
