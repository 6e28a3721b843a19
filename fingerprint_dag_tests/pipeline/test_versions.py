"""A snapshot of what each asset makes of the same rows, beside its version.

Homes keep an asset's pieces until its `code_version` changes, so results must not change without it. After raising a
version, renew the snapshot with `FINGERPRINT_RENEW_SNAPSHOT=1 pytest fingerprint_dag_tests/pipeline/test_versions.py`.
"""

import json
import math
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.homes import TRIPS, fingerprint, quick_home, write_recording, write_trips

SNAPSHOT = Path(__file__).with_name("asset_snapshot.json")
# Training differs between processors in its last bits, and a few of those turn a prediction.
TOLERANCE, TRAINED_TOLERANCE = 1e-3, 0.05
# Four turned predictions in 650 move these by up to a fifth. They follow from the probabilities, which are compared.
OF_FEW_ERRORS = re.compile(r" (false_positive|false_negative|calibration_error|log_loss):")


def sizes(file):
    """For each column of a table, or for any other file, the sum of the sizes of what it holds."""
    if file.suffix == ".parquet":
        return {f"{each.name}: {each.dtype.base_type()}": size(each) for each in pl.read_parquet(file, glob=False)}
    if file.suffix == ".safetensors":
        return {"": sum(np.abs(np.nan_to_num(each.astype(float))).sum() for each in load_file(file).values())}
    if file.suffix == ".npy":
        return {"": np.nansum(np.abs(np.load(file).astype(float)))}
    if file.suffix == ".html":
        return {"": len(re.sub(r"<script.*?</script>|<svg.*?</svg>|[^a-zA-Z]", "", file.read_text(), flags=re.S))}
    return {"": numbers_in(json.loads(file.read_text())) if file.suffix == ".json" else 0}


def size(column):
    while column.dtype in (pl.Array, pl.List):
        column = column.explode()
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).fill_nan(None).abs().sum()
    return column.cast(pl.String).str.len_chars().sum()


def numbers_in(value):
    """On a logarithmic scale, so that the largest does not hide the others."""
    if isinstance(value, dict):
        return numbers_in(
            [each for key, each in value.items() if "seconds" not in key and key not in ("marks", "bytes")]
        )
    if isinstance(value, list):
        return sum(map(numbers_in, value))
    return math.log1p(abs(value)) if isinstance(value, int | float) and math.isfinite(value) else 0


def summary(pieces):
    found = {}
    for piece in pieces:
        for file in (file for file in sorted(piece.folder.rglob("*.*")) if file.stem != "preview"):
            for name, value in sizes(file).items():
                key = f"{file.relative_to(piece.folder)} {name}".strip()
                found[key] = found.get(key, 0) + value
    return {key: float(f"{value:.6g}") for key, value in found.items()}


def differences(before, now, tolerance):
    def same(key):
        allowed = 0.5 if OF_FEW_ERRORS.search(key) and tolerance == TRAINED_TOLERANCE else tolerance
        return key in before and key in now and math.isclose(before[key], now[key], rel_tol=allowed, abs_tol=1e-6)

    return sorted(key for key in before | now if not same(key))


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    """Of a home in which no asset is empty: two sites, named trips with a gap or with places, and ratings."""
    home = quick_home(tmp_path_factory.mktemp("versions") / "home", TRIPS + 'ratings_file = "rated.csv"\n')
    for number in range(2):
        write_recording(home.landing / f"{number}.csv", number, 20_000)
    write_trips(home.landing, range(36), drivers=12)
    Fleet(drivers=8, trips=36, minutes=4).write(fleet := tmp_path_factory.mktemp("fleet"))
    for number, file in enumerate(sorted(fleet.glob("driver_*"))):
        log = pl.read_csv(file).drop("speed_limit_kmh", "simulated_driver")
        log.write_csv(home.landing / f"g{file.name.split('_')[1]}_{number}.csv")
    (home.root / "rated.csv").write_text("driver,rating\n" + "".join(f"p{each},{each}\n" for each in range(12)))
    with mock.patch.dict(os.environ):
        fingerprint(home, "run")
    graph, results = Graph.load(home, home.settings()), Results.published(home)
    trained = set(graph.in_group("classifiers")) | {"cross_site"}
    return {
        name: {
            "versions": [graph[each].code_version for each in sorted(graph.with_upstream([name]))],
            "tolerance": TRAINED_TOLERANCE if trained & set(graph.with_upstream([name])) else TOLERANCE,
            "made": summary(results.all_pieces(name)),
        }
        for name in sorted(graph)
    }


def changed_without_a_version(snapshot, taken):
    return {
        name: found
        for name in snapshot.keys() & taken.keys()
        if snapshot[name]["versions"] == taken[name]["versions"]
        and (found := differences(snapshot[name]["made"], taken[name]["made"], taken[name]["tolerance"]))
    }


def test_no_assets_results_change_unless_its_version_or_one_upstream_does(taken):
    snapshot = json.loads(SNAPSHOT.read_text())
    assert changed_without_a_version(snapshot, taken) == {}, "raise the code_version of the first of these"
    if os.environ.get("FINGERPRINT_RENEW_SNAPSHOT"):
        SNAPSHOT.write_text(json.dumps(snapshot := taken, indent=0) + "\n")
    versions = [{name: each["versions"] for name, each in which.items()} for which in (snapshot, taken)]
    assert versions[0] == versions[1], __doc__


def test_the_snapshot_notices_a_changed_value_of_any_asset(taken):
    changed = json.loads(json.dumps(taken))
    for each in changed.values():
        each["made"] = {key: value * (1 if key == "facts.json" else 1.1) for key, value in each["made"].items()}
    only_facts = {"champion", "fingerprint_adaptation", "fingerprint_tuning"}  # no tuned encoder is kept here
    assert set(taken) - set(changed_without_a_version(changed, taken)) == only_facts
    assert taken["fingerprint_adaptation"]["made"]["facts.json"] > 0
