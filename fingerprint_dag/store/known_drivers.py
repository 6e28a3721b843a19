"""The drivers that a home knows."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.fingerprints.driving import DRIVING_COLUMNS
from fingerprint_dag.fingerprints.encoding import encode_named
from fingerprint_dag.fingerprints.identification import KnownDrivers
from fingerprint_dag.fingerprints.known import EncodedPart, KnownTrips
from fingerprint_dag.fingerprints.matching import Gallery, Matcher
from fingerprint_dag.fingerprints.signals import SignalBasis
from fingerprint_dag.fingerprints.weights import Weights, shipped_weights
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.migration import upgraded_named
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import Results, recording_in

WINDOWS_ASSET, FITTED_ASSET = "fingerprint_windows", "known_drivers"
MATCHERS_FILE, TUNED_FILE = "matchers.json", "tuned.safetensors"


def known_trips(trajectories: list[Piece], windows: list[Piece], settings: ObservationSettings) -> KnownTrips:
    """With the encoder that made these windows, whichever is shipped now."""
    weights = _weights_of(windows[0])

    def part(frames: Piece, encoded: Piece) -> EncodedPart:
        recording = partial(recording_in, frames, DRIVING_COLUMNS)
        return EncodedPart(upgraded_named(encoded, lambda: encode_named(recording(), settings, weights)), recording)

    return KnownTrips([part(*pieces) for pieces in zip(trajectories, windows, strict=True)], settings, weights)


def known_drivers(home: Home, adapted: bool) -> KnownDrivers:
    """As the last run fitted them, or else to be fitted now."""
    try:
        results = Results.published(home, WINDOWS_ASSET)
        pieces = results.all_pieces("trajectories"), results.all_pieces(WINDOWS_ASSET)
    except FingerprintError as error:
        raise type(error)(f"No driver is known. {error}") from error
    read_trips = partial(known_trips, *pieces, results.plan.settings)
    fitted = results.piece(FITTED_ASSET) if FITTED_ASSET in results.pieces else None
    if not fitted or not fitted.is_whole() or fitted.facts.get("adapted") != adapted:
        return KnownDrivers.of(read_trips(), adapted)
    saved, tuned = json.loads((fitted.folder / MATCHERS_FILE).read_bytes()), fitted.folder / TUNED_FILE
    matchers = {SignalBasis(*basis): _matcher(**each) for basis, each in saved["matchers"]}
    weights = _weights_of(pieces[1][0]), Weights(tuned) if tuned.exists() else None
    return KnownDrivers(saved["names"], SignalBasis(*saved["basis"]), read_trips, adapted, *weights, matchers)


def save_known(known: KnownDrivers, folder: Path) -> None:
    matchers = [(basis, asdict(matcher)) for basis, matcher in known.matchers.items()]
    saved = {"names": known.names, "basis": known.basis, "matchers": matchers}
    (folder / MATCHERS_FILE).write_text(json.dumps(saved, default=np.ndarray.tolist))
    if known.tuned:
        (folder / TUNED_FILE).write_bytes(known.tuned.file.read_bytes())


def _weights_of(windows: Piece) -> Weights:
    if not (weights := shipped_weights(windows.facts["encoder"])):
        raise FingerprintError("The known drivers' fingerprints are out of date. Renew them with `fingerprint run`.")
    return weights


def _matcher(gallery: dict[str, Any], weights: list[float], honest: list[Any], **others: Any) -> Matcher:
    arrays: dict[str, Any] = {name: np.array(value) for name, value in gallery.items() if isinstance(value, list)}
    return Matcher(
        gallery=Gallery(**gallery | arrays), weights=np.array(weights), honest=list(map(np.array, honest)), **others
    )
