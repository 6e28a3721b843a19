"""Road users on paths that are known exactly, written as inD writes them. Places are complex numbers."""

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.scenes import load_one

LENGTH_M, WIDTH_M = 4.5, 1.8
TIME = np.arange(20 * 25) / 25


def straight(velocity, at_origin_s):
    return velocity * (TIME - at_origin_s) + 0j


def slowing(speed, rate, start_s, to=0.0):
    """Metres driven since `start_s`."""
    braking = (TIME - start_s).clip(0, (speed - to) / rate)
    return speed * np.minimum(TIME - start_s, braking) - rate * braking**2 / 2 + to * (TIME - start_s - braking).clip(0)


def cornering(metres, radius_m):
    """East up to the origin, then a quarter circle to the left, and north."""
    angle = (metres / radius_m).clip(0, np.pi / 2)
    return (
        np.minimum(metres, 0) + 1j * radius_m * (1 - np.exp(1j * angle)) + 1j * (metres - radius_m * np.pi / 2).clip(0)
    )


def as_ind(centres, turn_deg=0.0, mirrored=False):
    """An id that begins with `walker` has no size, as a pedestrian has none."""
    tables = []
    for name, centre in centres.items():
        place = (centre.conj() if mirrored else centre) * np.exp(1j * np.radians(turn_deg)) + (4000 - 700j)
        velocity, is_car = np.gradient(place, TIME), not name.startswith("walker")
        motion = {"xCenter": place.real, "yCenter": place.imag, "xVelocity": velocity.real, "yVelocity": velocity.imag}
        sizes = {"length": LENGTH_M * is_car, "width": WIDTH_M * is_car}
        tables.append(pl.DataFrame({"trackId": name, "frame": np.arange(len(TIME)), **motion, **sizes}))
    return pl.concat(tables)


def observed(centres, **placing):
    return observe(load_one(as_ind(centres, **placing))[0], Settings())
