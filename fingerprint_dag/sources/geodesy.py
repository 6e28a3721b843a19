"""Latitude and longitude as metres in a plane, and as the squares of a grid."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

# WGS 84
_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3
EARTH_RADIUS_M = 6_371_000  # its mean
DEGREE_M = EARTH_RADIUS_M * np.pi / 180

Floats = NDArray[np.float64]


def east_north(latitude: Floats, longitude: Floats) -> tuple[Floats, Floats]:
    """Local tangent plane coordinates, around the median place. Lengths are within 0.1% for 280 km around it."""
    middle = np.radians(np.nanmedian(latitude))
    north_angle = np.radians(latitude)
    east_angle = np.radians(longitude - np.nanquantile(longitude, 0.5, method="lower"))
    from_axis, above_equator = _in_meridian_plane(north_angle)
    middle_from_axis, middle_above_equator = _in_meridian_plane(middle)
    outwards = from_axis * np.cos(east_angle) - middle_from_axis
    north = (above_equator - middle_above_equator) * np.cos(middle) - outwards * np.sin(middle)
    return from_axis * np.sin(east_angle), north


def square_of(size_m: float) -> list[pl.Expr]:
    """The `north` and `east` of the square that holds each `latitude` and `longitude`, on a sinusoidal grid."""
    north = (pl.col("latitude") * DEGREE_M / size_m).floor()
    east = (pl.col("longitude") * DEGREE_M / size_m * ((north + 0.5) * size_m / EARTH_RADIUS_M).cos()).floor()
    return [north.cast(pl.Int32).alias("north"), east.cast(pl.Int32).alias("east")]


def _in_meridian_plane(latitude: Floats) -> tuple[Floats, Floats]:
    radius = _EQUATOR_RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    return radius * np.cos(latitude), radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
