"""The drivers that a home knows."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.fingerprints.identification import KnownDrivers
from fingerprint_dag.fingerprints.matching import Gallery, Matcher
from fingerprint_dag.fingerprints.weights import weights_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import Results

WINDOWS, FITTED = "fingerprint_windows", "known_drivers"
FILE = "known.json"


def known_in(pieces: list[Piece]) -> pl.DataFrame:
    """The encoded windows of every trip with a `driver`."""
    return pl.concat((piece.read("known") for piece in pieces), rechunk=True)


def known_drivers(home: Home, may_adapt: bool) -> KnownDrivers:
    """As the last run fitted them, or else fitted now."""
    try:
        results = Results.published(home, WINDOWS)
        pieces = results.all_pieces(WINDOWS)
    except FingerprintError as error:
        raise type(error)(f"No driver is known. {error}") from error
    if any(piece.facts["encoder"] != weights_digest() for piece in pieces):
        raise FingerprintError("The known drivers' fingerprints are out of date. Renew them with `fingerprint run`.")
    if (
        FITTED in results.pieces
        and (fitted := results.piece(FITTED)).is_whole()
        and fitted.facts["may_adapt"] == may_adapt
    ):
        return _loaded(fitted)
    return KnownDrivers.fit(known_in(pieces), may_adapt)


def save_known(known: KnownDrivers, folder: Path) -> None:
    (folder / FILE).write_text(json.dumps(asdict(known), default=np.ndarray.tolist))


def _loaded(piece: Piece) -> KnownDrivers:
    def matcher(names: list[str], gallery: dict[str, Any], weights: list[float], calibration_trips: int) -> Matcher:
        arrays: dict[str, Any] = {name: np.array(value) for name, value in gallery.items() if isinstance(value, list)}
        return Matcher(names, Gallery(**gallery | arrays), np.array(weights), calibration_trips)

    saved = json.loads((piece.folder / FILE).read_bytes())
    return KnownDrivers(saved["names"], {signals: matcher(**each) for signals, each in saved["matchers"].items()})
