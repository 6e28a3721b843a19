"""Latitude and longitude as metres in a plane."""

import numpy as np
from numpy.typing import NDArray

# WGS 84
_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3

Vector = NDArray[np.float64]


def east_north(latitude: Vector, longitude: Vector) -> tuple[Vector, Vector]:
    """Local tangent plane coordinates, around the median place. Lengths are within 0.1% for 280 km around it."""
    middle = np.radians(np.nanmedian(latitude))
    north_angle = np.radians(latitude)
    east_angle = np.radians(longitude - np.nanquantile(longitude, 0.5, method="lower"))
    from_axis, above_equator = _in_meridian_plane(north_angle)
    middle_from_axis, middle_above_equator = _in_meridian_plane(middle)
    outwards = from_axis * np.cos(east_angle) - middle_from_axis
    north = (above_equator - middle_above_equator) * np.cos(middle) - outwards * np.sin(middle)
    return from_axis * np.sin(east_angle), north


def _in_meridian_plane(latitude: Vector) -> tuple[Vector, Vector]:
    radius = _EQUATOR_RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    return radius * np.cos(latitude), radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
