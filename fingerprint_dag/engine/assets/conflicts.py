"""Close encounters of two road users."""

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.store.pieces import Piece


@stored_asset(group="drivers", code_version="1")
def conflicts(observations: list[Piece]) -> Contents:
    """One row is an encounter of two road users: rear-end, changing lane, merging or crossing."""
    table = pl.concat(piece.read("conflicts") for piece in observations)
    reasons = [piece.facts["no_plane"] for piece in observations]
    faults = sum(piece.facts["counts"]["faults"] for piece in observations)
    why = "; ".join(sorted(set(filter(None, reasons))))
    found = f"{table.height:,} (not sought where {why})" if why else f"{table.height:,}"
    summary = f"not sought, since {why}" if all(reasons) else found
    if faults:
        summary += f". Impossible near misses, left out as tracking faults: {faults:,}"
    return Contents(
        {"conflicts": table}, facts={"summary": summary}, counts={"tracking_faults": faults}, preview=table.head()
    )
