"""Junctions simulated by SUMO. The rules were developed on `priority`, `merge` and, for one rule, `roundabout`."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.schema import VEHICLES
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.conflicts.junctions import agreement, beside_ssm, simulate, simulate_gap_takers
from fingerprint_dag_tests.scenes import load_one

pytestmark = pytest.mark.acceptance


def conflicts_at(scene, folder):
    return observe(load_one(simulate(scene, folder, seed=11))[0], Settings()).conflicts


@pytest.mark.parametrize("scene", ["priority", "signals"])
def test_crossings_are_those_of_the_ssm_device(scene, tmp_path):
    figures = agreement(beside_ssm(conflicts_at(scene, tmp_path), tmp_path))
    print(scene, figures)
    assert figures["its"] >= 20
    assert figures["found"] >= 0.9
    assert figures["error_s"] <= 0.3
    assert figures["confirmed"] >= 0.85


@pytest.mark.parametrize("scene", ["skewed", "wide_signals"])
def test_where_the_device_departs_from_the_boxes_we_keep_to_the_boxes(scene, tmp_path):
    """It times an oblique crossing late, and a left turn's entry into the far of two lanes at the near one."""
    both = beside_ssm(conflicts_at(scene, tmp_path), tmp_path)
    error = (both["box_pet_s"] - both["pet_s"]).abs()
    print(scene, agreement(both), error.median(), error.quantile(0.9))
    assert (both.filter(pl.col("kind").ne_missing("crossing"))["box_pet_s"] >= 2).all()
    assert error.count() >= 20
    assert error.quantile(0.9) < 0.2


@pytest.mark.parametrize("scene", ["merge", "roundabout"])
def test_where_paths_only_join_neither_finds_a_crossing(scene, tmp_path):
    conflicts = conflicts_at(scene, tmp_path)
    figures = agreement(beside_ssm(conflicts, tmp_path))
    print(scene, figures, conflicts["kind"].value_counts().rows())
    assert conflicts.height >= 20
    assert (figures["its"], figures["ours"]) == (0, 0)


def profiled(recording, driver):
    """The people of these trips, and the weight of their gap acceptance in the score."""
    trips = recording.frames.select("vehicle_id").unique(maintain_order=True)
    trips = (
        trips.filter(pl.col("vehicle_id").str.starts_with("d")).with_columns(driver=driver, file=None).cast(VEHICLES)
    )
    seen = observe(replace(recording, vehicles=trips), Settings())
    reference = fit_reference([seen], Settings())
    weight = reference.peers["traffic"].factor.weights.get("gap_acceptance", 0)
    return people_table(reference.describe(seen), None, reference), weight


def test_the_trait_follows_each_drivers_gap_acceptance_and_is_scored_only_where_it_repeats(tmp_path):
    correlations, weights = [], []
    for seed in range(11, 16):
        file, planted = simulate_gap_takers(tmp_path, seed)
        recording = load_one(file)[0]
        people, weight = profiled(recording, pl.col("vehicle_id").str.split(".").list.first())
        both = people.join(planted, "driver")
        correlations.append(spearmanr(both["gap_acceptance"], -both["margin_s"]).statistic)
        weights.append(weight)
    print(np.round(correlations, 2), np.round(weights, 2))
    assert np.mean(correlations) >= 0.6
    assert max(weights) > 0
    assert profiled(recording, pl.col("vehicle_id"))[1] == 0
