"""Driving styles: clusters of fingerprints, named after the traits that set them apart."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES, TRAITS

FEWEST_DRIVERS = 30
MOST_DRIVERS = 2000
RESAMPLES = 8
TIE = 0.03  # in stability, the adjusted Rand index between the styles and those of a resample
DISTINCT = 0.1  # silhouette above that of one Gaussian cloud, for styles to be more than slices of it
MARKED = 0.3  # a style whose every trait is nearer to zero than this is "typical"

STYLE_TRAITS = [column for column, trait in enumerate(TRAITS) if trait.styles]

Vectors = NDArray[np.float64]


class Style(BaseModel, frozen=True):
    name: str
    share: float  # of the reference's drivers
    traits: dict[str, float]  # its centre


class Styles(BaseModel, frozen=True):
    styles: list[Style] = []  # empty where there were too few drivers
    continuum: bool = True  # the styles are convenient slices of one cloud, and not separate kinds of driver
    stability: dict[int, float] = {}  # for each number of styles tried
    silhouette: float | None = None
    cloud_silhouette: float | None = None  # of a single Gaussian with the same covariance

    def assign(self, vectors: Vectors) -> list[str | None]:
        if not self.styles:
            return [None] * len(vectors)
        centres = np.array([[style.traits[name] for name in TRAIT_NAMES] for style in self.styles])
        nearest = ((vectors[:, None] - centres)[..., STYLE_TRAITS] ** 2).sum(axis=2).argmin(axis=1)
        return np.array([style.name for style in self.styles])[nearest].tolist()


def find_styles(vectors: Vectors, most: int) -> Styles:
    """K-means, with the number of clusters that resampling reproduces best; of near ties, the largest."""
    # Only fitting needs scikit-learn, and scoring should not wait for its import.
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score, silhouette_score
    from threadpoolctl import threadpool_limits

    random = np.random.default_rng(0)
    vectors = vectors * [trait.styles is not None for trait in TRAITS]
    if len(np.unique(vectors, axis=0)) < FEWEST_DRIVERS:
        return Styles()
    vectors = random.permutation(np.unique(vectors, axis=0))[:MOST_DRIVERS]

    def cluster(points: Vectors, count: int, attempts: int = 10) -> KMeans:
        return KMeans(count, n_init=attempts, random_state=0).fit(points)

    with threadpool_limits(1):  # threads add their sums in no fixed order
        fits = {count: cluster(vectors, count) for count in range(2, most + 1)}
        resamples = [random.choice(vectors, len(vectors)) for _ in range(RESAMPLES)]
        stability = {
            count: float(
                np.mean([adjusted_rand_score(fit.labels_, cluster(r, count, 3).predict(vectors)) for r in resamples])
            )
            for count, fit in fits.items()
        }
        count = max(count for count in fits if stability[count] >= max(stability.values()) - TIE)
        cloud = random.multivariate_normal(vectors.mean(axis=0), np.cov(vectors.T), len(vectors))
        silhouette = silhouette_score(vectors, fits[count].labels_)
        cloud_silhouette = silhouette_score(cloud, cluster(cloud, count).labels_)
    centres, shares = fits[count].cluster_centers_, np.bincount(fits[count].labels_) / len(vectors)
    order = np.argsort(centres @ [trait.sign for trait in TRAITS])
    styles = [
        Style(name=name, share=share, traits=dict(zip(TRAIT_NAMES, centre, strict=True)))
        for name, share, centre in zip(_names(centres[order]), shares[order], centres[order], strict=True)
    ]
    return Styles(
        styles=styles,
        continuum=bool(silhouette - cloud_silhouette < DISTINCT),
        stability=stability,
        silhouette=silhouette,
        cloud_silhouette=cloud_silhouette,
    )


def _names(centres: Vectors) -> list[str]:
    """The most marked trait names a style. Of two that share it, the less marked adds its next trait."""
    names = [""] * len(centres)
    for style in np.argsort(-np.abs(centres).max(axis=1)):
        centre = centres[style]
        ranked = [(TRAITS[trait].styles, int(centre[trait] < 0)) for trait in np.argsort(-np.abs(centre))]
        words = [pair[low] for pair, low in ranked if pair]
        if np.abs(centre).max() < MARKED:
            words.insert(0, "typical")
        candidates = (", ".join(words[:length]) for length in range(1, len(words) + 1))
        names[style] = next(name for name in candidates if name not in names)
    return names
