"""Kinds of road user, as sources name them."""

from collections.abc import Mapping

import polars as pl

from fingerprint_dag.sources.parts import CLASS_CODES

_USUAL_NAMES = {
    "car": ("car", "passenger"),
    "motorcycle": ("motorcycle", "motorbike", "moped"),
    "truck": ("truck", "hgv", "bus", "coach", "truck_bus", "trailer", "van", "delivery", "tram"),
    "other": ("other", "pedestrian", "person", "bicycle", "cyclist", "scooter", "pedestrian/bicycle", "animal"),
}
USUAL_CLASSES = {name: kind for kind, names in _USUAL_NAMES.items() for name in names}


def class_codes(values: pl.Expr, classes: Mapping[str, str]) -> pl.Expr:
    """A source's class names as codes. Those that are neither in `classes` nor usual are unknown."""
    known = USUAL_CLASSES | {value.strip().lower().removesuffix(".0"): name for value, name in classes.items()}
    codes = {value: CLASS_CODES[name] for value, name in known.items()}
    plain = values.str.strip_chars().str.strip_suffix(".0").str.to_lowercase()
    return plain.replace_strict(codes, default=None, return_dtype=pl.Int8)
