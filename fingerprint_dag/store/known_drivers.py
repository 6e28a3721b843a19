"""The drivers that a home knows."""

import polars as pl

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.fingerprints.weights import weights_digest
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import Results

ASSET = "fingerprint_windows"


def known_in(pieces: list[Piece]) -> pl.DataFrame:
    return pl.concat((piece.read("known") for piece in pieces), rechunk=True)


def known_windows(home: Home) -> pl.DataFrame:
    """The encoded windows of every trip with a `driver`."""
    try:
        pieces = Results.published(home, ASSET).all_pieces(ASSET)
    except FingerprintError as error:
        raise type(error)(f"No driver is known. {error}") from error
    if any(piece.facts["encoder"] != weights_digest() for piece in pieces):
        raise FingerprintError("The known drivers' fingerprints are out of date. Renew them with `fingerprint run`.")
    return known_in(pieces)
