"""The `population` table: a complete set of simulation parameters for each driver.

The vehicles' own fits are pooled by the global two-stage method (Steimer's), which is expectation-maximisation for a
normal distribution of log parameters. It needs each fit's likelihood, and no trajectory.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.linalg import inv

from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.idm import IDM_COLUMNS
from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.clusters import codes, person_codes

# For each factor on SUMO's lane changing: the trait that it follows, and its logarithm per standard deviation of that.
# A short track shows too few lane changes to fit these slopes, so they are the simulator's assumptions.
LANE_FACTORS = {"speed_gain_factor": ("lane_changing", 0.8), "assertive_factor": ("tight_merging", 0.25)}
PROFILE_COLUMNS = [
    *(*VEHICLE_KEY, "driver", "vehicle_class", "following_s", "length_m", SCORE),
    *(trait for trait, _ in LANE_FACTORS.values()),
]
TEMPERS = ["calm", "middle", "aggressive"]
TEXTBOOK_COVARIANCE = np.diag(idm.PRIOR_SPREAD**2)
TEXTBOOK_DRIVERS = 10  # that covariance counts as if so many drivers had shown it
# A driver's parameters on one trip stray from their lasting ones, with this share of the variance between drivers.
# From 0.03 to 0.15, held-out gap errors on US-101 and OpenACC are alike, and up to 2% under those with no straying.
TRIP_SHARE = 0.1
ROUNDS = 15
MOST_DRIVERS = 1000  # an even sample of them gives the distribution


class Likelihoods(NamedTuple):
    """Normal ones for each driver's log parameters, in the canonical form, in which evidence adds up."""

    information: Floats
    potential: Floats

    def blurred(self, covariance: Floats) -> "Likelihoods":
        """For the mean about which the parameters scatter with this covariance."""
        gain = inv(np.eye(len(covariance)) + self.information @ covariance)
        return Likelihoods(gain @ self.information, np.matvec(gain, self.potential))

    def posterior(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        left = inv(self.information + inv(covariance))
        return np.matvec(left, self.potential + inv(covariance) @ mean), left

    def of_rows(self, rows: np.ndarray) -> "Likelihoods":
        return Likelihoods(self.information[rows], self.potential[rows])


def population_table(profiles: pl.DataFrame, fits: idm.Fits) -> pl.DataFrame:
    """One row for each vehicle of nobody known, and for each person in each class of vehicle."""
    trips = profiles.select(PROFILE_COLUMNS).with_columns(pl.col("vehicle_class").fill_null("car"))
    drivers = (
        trips.group_by(row=pl.Series(rows := rows_of_trips(trips)))
        .agg(
            pl.col(*VEHICLE_KEY, "driver", "vehicle_class").first(),
            pl.len().alias("trips"),
            pl.col("following_s").sum(),
            pl.col("length_m", SCORE).mean(),
            *((slope * pl.col(trait).mean()).exp().alias(name) for name, (trait, slope) in LANE_FACTORS.items()),
        )
        .sort("row")
    )
    parameters, identified = pooled_parameters(fits, rows, codes(drivers["vehicle_class"]))
    third = (3 * (pl.col(SCORE).rank() - 0.5) / pl.col(SCORE).count()).floor().cast(pl.UInt8).over("vehicle_class")
    return drivers.select(
        pl.when(pl.col("driver").is_null()).then(pl.col(VEHICLE_KEY)),
        *("driver", "vehicle_class", "trips", "following_s", "length_m"),
        third.replace_strict(dict(enumerate(TEMPERS)), return_dtype=pl.String).alias("temper"),
        *(
            # Where nobody follows anybody, there is no typical driver to take after.
            pl.when(pl.col("following_s").sum() > 0).then(pl.Series(values)).alias(name)
            for name, values in zip(IDM_COLUMNS, parameters.T, strict=True)
        ),
        pl.col(*LANE_FACTORS).fill_null(1),
        *(pl.Series(f"{name}_identified", flags) for name, flags in zip(IDM_COLUMNS, identified.T, strict=True)),
        pl.col(*LANE_FACTORS).is_not_null().name.suffix("_identified"),
    )


def rows_of_trips(trips: pl.DataFrame) -> np.ndarray:
    """The row of the population that each vehicle belongs to."""
    return codes(person_codes(trips), trips["vehicle_class"].fill_null("car"))


def pooled_parameters(fits: idm.Fits, rows: np.ndarray, classes: np.ndarray) -> tuple[Floats, np.ndarray]:
    """For each row, its posterior mode given all its trips, and which parameters those identify."""
    size, fitted = len(idm.TEXTBOOK), ~np.isnan(fits.gap_error_m)
    potential = np.matvec(fits.information, np.log(fits.parameters)) + fits.gradient
    trips = Likelihoods(fits.information, potential).of_rows(fitted).blurred(TRIP_SHARE * TEXTBOOK_COVARIANCE)
    seen, driver = np.unique(rows[fitted], return_inverse=True)
    drivers = Likelihoods(np.zeros((len(seen), size, size)), np.zeros((len(seen), size)))
    for total, each in zip(drivers, trips, strict=True):
        np.add.at(total, driver, each)

    logs, identified = np.empty((len(classes), size)), np.zeros((len(classes), size), bool)
    everybody = _distribution(drivers, np.log(idm.TEXTBOOK))
    for kind in np.unique(classes):
        members = drivers.of_rows(own := classes[seen] == kind)
        mean, covariance = everybody if own.all() else _distribution(members, everybody[0])
        logs[classes == kind] = mean
        logs[seen[own]] = members.posterior(mean, covariance)[0]
    identified[seen] = idm.are_identified(logs[seen], drivers.information)
    parameters = np.exp(logs)
    # The model never exceeds its desired speed, and trips' likelihoods can meet at one that the driver did exceed.
    np.maximum.at(parameters[:, 0], rows, fits.top_speed_mps)
    return parameters.clip(np.exp(idm.LOWEST), np.exp(idm.HIGHEST)), identified


def _distribution(drivers: Likelihoods, expected: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance between drivers. What they do not show of the mean stays as `expected`."""
    drivers = drivers.of_rows(even_sample(len(drivers.potential), MOST_DRIVERS))
    count, covariance = len(drivers.potential), TEXTBOOK_COVARIANCE
    pull = idm.textbook_drivers(count) / idm.PRIOR_SPREAD**2
    for _ in range(ROUNDS):
        information, potential = (each.sum(axis=0) for each in drivers.blurred(covariance))
        mean = np.linalg.solve(information + np.diag(pull), potential + pull * expected)
        logs, left = drivers.posterior(mean, covariance)
        scatter = (logs - mean).T @ (logs - mean) + left.sum(axis=0)
        covariance = (scatter + TEXTBOOK_DRIVERS * TEXTBOOK_COVARIANCE) / (count + TEXTBOOK_DRIVERS)
    return mean, covariance


def even_sample(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(np.intp)


def typical_drivers(population: pl.DataFrame) -> pl.DataFrame:
    """For each class, the geometric mean of the drivers who followed somebody. The commonest class is first."""
    return (
        population.filter(pl.col("following_s") > 0)
        .group_by("vehicle_class", maintain_order=True)
        .agg(pl.len().alias("drivers"), pl.col("length_m", *IDM_COLUMNS, *LANE_FACTORS).log().mean().exp())
        .sort("drivers", descending=True, maintain_order=True)
    )
