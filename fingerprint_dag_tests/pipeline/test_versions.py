"""A snapshot of what each asset makes of the same rows, beside its version.

Homes keep an asset's pieces until its `code_version` changes, so results must not change without it. After raising a
version, renew the snapshot with `FINGERPRINT_RENEW_SNAPSHOT=1 pytest fingerprint_dag_tests/pipeline/test_versions.py`.
"""

import json
import math
import os
from pathlib import Path

import polars as pl
import pytest

from fingerprint_dag.pipeline.graph import Graph
from fingerprint_dag.store.parsed import READERS_VERSION
from fingerprint_dag.store.results import Results

SNAPSHOT = Path(__file__).with_name("asset_snapshot.json")


def summary(piece, exact):
    """Each stored file, and for each column of a table its type and mean size."""
    found = {}
    for file in sorted(piece.folder.rglob("*.*")):
        name = str(file.relative_to(piece.folder))
        if file.suffix != ".parquet":
            found[name] = "file"
        elif file.stem != "preview":
            for column in pl.read_parquet(file, glob=False):
                if not exact:
                    size = 0
                elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
                    size = column.cast(pl.Float64).abs().sum()
                else:
                    size = column.count() if column.dtype.is_nested() else column.cast(pl.String).str.len_chars().sum()
                found[f"{file.stem}.{column.name}: {column.dtype.base_type()}"] = float(f"{size:.6g}")
    return found


def differences(before, now):
    def same(a, b):
        return a == b or (
            isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-6)
        )

    return sorted(key for key in before | now if not same(before.get(key), now.get(key)))


@pytest.fixture(scope="module")
def taken(trained_once):
    graph, results = Graph.load(trained_once, trained_once.settings()), Results.published(trained_once)
    # Fitted weights differ between processors, so of what they reach only the files and columns are compared.
    fitted = set(graph.in_group("classifiers"))
    return {
        name: {
            "versions": [READERS_VERSION, *(graph[each].code_version for each in sorted(graph.with_upstream([name])))],
            "made": summary(results.piece(name), exact=not fitted & set(graph.with_upstream([name]))),
        }
        for name in sorted(graph)
    }


def changed_without_a_version(snapshot, taken):
    return {
        name: found
        for name in snapshot.keys() & taken.keys()
        if snapshot[name]["versions"] == taken[name]["versions"]
        and (found := differences(snapshot[name]["made"], taken[name]["made"]))
    }


def test_no_assets_results_change_unless_its_version_or_one_upstream_does(taken):
    snapshot = json.loads(SNAPSHOT.read_text())
    assert changed_without_a_version(snapshot, taken) == {}, "raise the code_version of the first of these"
    if os.environ.get("FINGERPRINT_RENEW_SNAPSHOT"):
        SNAPSHOT.write_text(json.dumps(snapshot := taken, indent=0) + "\n")
    versions = [{name: each["versions"] for name, each in which.items()} for which in (snapshot, taken)]
    assert versions[0] == versions[1], __doc__


def test_the_snapshot_notices_a_changed_value(taken):
    changed = json.loads(json.dumps(taken))
    changed["labels"]["made"]["labels.aggressive: Boolean"] += 1
    assert list(changed_without_a_version(changed, taken)) == ["labels"]
