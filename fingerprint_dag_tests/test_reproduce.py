import re

import polars as pl

from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import fingerprint, quick_home, write_recording


def test_reproduce_prints_saves_and_logs_the_same_figures(tmp_path):
    home = quick_home(tmp_path / "home")
    write_recording(home.landing / "recording.csv", 0)
    lines = fingerprint(home, "reproduce").splitlines()

    comparison = pl.read_csv(home.report.parent / "reproduction" / "comparison.csv")
    ours = comparison.filter(model="transformer", recipe="default")
    [printed] = [line.split() for line in lines if line.startswith("transformer  ")]
    assert printed[1:4] == [f"{f1:.3f}" for f1 in (ours["paper_f1"][0], *ours["f1"])]
    bands = [line.split() for line in lines if re.match(r"default +0\.\d+ ", line)]
    [confusion] = [line.split() for line in lines if re.match(r"default +\d+ ", line)]
    assert sum(int(band[-1]) for band in bands) == int(confusion[2]) + int(confusion[3])
    assert sum(int(band[-2]) for band in bands) == sum(map(int, confusion[1:]))
    tracker = Tracker(home, None)
    logged = {run.info.run_name: run.data.metrics for run in tracker.client.search_runs([tracker.experiment_id])}
    assert logged["transformer, default, by_vehicle"]["f1"] == ours["f1"][1]
    assert len(logged) == comparison.height + 1


def test_reproduce_says_that_the_label_does_not_apply_to_speed_logs(tmp_path):
    home = quick_home(tmp_path / "home")
    speeds = [50 + second % 20 for second in range(60)]
    pl.DataFrame({"time": range(60), "speed_kmh": speeds}).write_csv(home.landing / "monday.csv")
    assert "label needs a gap" in " ".join(fingerprint(home, "reproduce", status=1).split())
