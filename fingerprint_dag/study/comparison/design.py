"""Which rows of a comparison depend on each other, as people, pairs and recordings show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.stats.clusters import Codes, codes, count, person_codes

# Groups that share this many recordings are compared over recordings. With fewer, that interval would say nothing.
MANY_RECORDINGS = 10
FEWEST_RECORDINGS = 4  # of two groups that share none, to show how recordings vary


@dataclass(frozen=True)
class Design:
    """A group against the baseline, row by row."""

    in_group: NDArray[np.bool_]  # false for the baseline
    blocks: Codes  # the groups are compared within each block
    paired: bool  # blocks are pairs, and count equally
    clusters: dict[str, Codes]  # crossed sources of chance, by their plural name; the first is the unit
    description: str

    @classmethod
    def of(cls, rows: pl.DataFrame, in_group: NDArray[np.bool_], pair: str | None) -> Self:
        recordings, people = codes(rows["site"], rows["recording"]), person_codes(rows)
        shared = in_both(recordings, in_group)
        within = max(shared[in_group].mean(), shared[~in_group].mean()) > 0.5
        candidates, remarks = {} if pair is None else {"pairs": codes(rows[pair])}, []
        if count(people) < rows.height:
            if min(_counts(people, in_group)) > 1:
                candidates["people"] = people
            else:
                remarks.append("A group is one person, so the intervals speak for these people alone.")
        if (
            count(recordings[shared]) >= MANY_RECORDINGS
            if within
            else sum(_counts(recordings, in_group)) >= FEWEST_RECORDINGS
        ):
            candidates["recordings"] = recordings
        elif not within:
            remarks.append(
                "There are too few recordings to show how they vary, so whatever else differs between these ones is "
                "part of the difference."
            )
        clusters = _coarsest(candidates) or {"vehicles": np.arange(rows.height)}
        blocks = candidates.get("pairs", recordings if within else np.zeros(rows.height, np.intp))
        where = ", compared within each recording" if within and pair is None and count(recordings) > 1 else ""
        description = " ".join([f"Intervals are over {' and '.join(clusters)}{where}.", *remarks])
        return cls(in_group, blocks, pair is not None, clusters, description)

    @property
    def unit(self) -> str:
        return next(iter(self.clusters))

    def keeping(self, rows: NDArray[np.bool_]) -> Self:
        """The design of these rows."""
        clusters = {name: codes(values[rows]) for name, values in self.clusters.items()}
        return type(self)(self.in_group[rows], codes(self.blocks[rows]), self.paired, clusters, self.description)


def in_both(clusters: Codes, in_group: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each row, whether its cluster has rows of both groups."""
    inside = np.bincount(clusters, in_group)
    return ((inside > 0) & (inside < np.bincount(clusters)))[clusters]


def _counts(clusters: Codes, in_group: NDArray[np.bool_]) -> tuple[int, int]:
    return count(clusters[in_group]), count(clusters[~in_group])


def _coarsest(candidates: dict[str, Codes]) -> dict[str, Codes]:
    """Without those that are nested in another, whose clusters hold their variation already."""
    kept: dict[str, Codes] = {}
    for name, clusters in candidates.items():
        if not any(_is_nested(clusters, other) for other in kept.values()):
            kept = {other: values for other, values in kept.items() if not _is_nested(values, clusters)}
            kept[name] = clusters
    return kept


def _is_nested(inner: Codes, outer: Codes) -> bool:
    return count(codes(inner, outer)) == count(inner)
