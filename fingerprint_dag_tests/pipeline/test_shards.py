"""Many small trips, stored and computed a shard at a time."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.engine import planning
from fingerprint_dag.engine.run import Run
from fingerprint_dag.sources import read
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag.trajectories import joining
from fingerprint_dag_tests.homes import TRIPS, fingerprint, quick_home, table, write_trips

EXTENSION = """
import polars as pl
from fingerprint_dag.pipeline.declaration import stored_asset
from fingerprint_dag.schema import Recording
from fingerprint_dag.store.pieces import Piece

@stored_asset(per_recording=True)
def frame_counts(trajectories: Recording, segments: pl.DataFrame):
    counts = {"frames": trajectories.frames.height, "vehicles": trajectories.vehicles.height}
    return pl.DataFrame([counts | {"name": trajectories.info.name, "of_segments": segments["recording"].max()}])

@stored_asset(per_recording=True)
def twice(frame_counts: pl.DataFrame, trajectories: FORM):
    rows = trajectories.facts["counts"]["rows"] if isinstance(trajectories, Piece) else trajectories.height
    return frame_counts.select("name", seen=pl.col("frames") + rows)
"""


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(planning, "SHARD_ROWS", 1500)


@pytest.fixture
def home(tmp_path):
    home = quick_home(tmp_path / "home", TRIPS + "models = []\n")
    write_trips(home.landing, range(24))
    return home


def made(home, *assets):
    return Run(home, home.settings()).make_unpublished(assets)


def test_trips_give_the_same_tables_in_shards_as_each_alone(home, tmp_path, monkeypatch):
    names = ["trajectories", "sub_window_features", "labels", "quality", "events", "following_episodes", "profiles"]
    names += ["fingerprints", "identification", "people"]
    other = Home(shutil.copytree(home.root, tmp_path / "other"))
    together = made(home, *names)
    monkeypatch.setattr(joining, "MOST_FRAMES", 0)
    alone = made(other, *names)
    assert 1 < len(together.indices) < 12
    assert len(alone.indices) == 24
    for name in names:
        tables = (each.table(name).drop("track", strict=False) for each in (together, alone))
        assert_frame_equal(*tables, rel_tol=1e-4, abs_tol=1e-4)


def test_one_new_trip_redoes_its_shard_and_parses_no_other_file(home, monkeypatch):
    fingerprint(home, "run", "--until", "events")
    before, parsed, read_file = Results.published(home).pieces, [], read.read_file
    monkeypatch.setattr(read, "read_file", lambda path, *rest: parsed.append(path.name) or read_file(path, *rest))
    write_trips(home.landing, [25])
    fingerprint(home, "run", "--until", "events")
    after = Results.published(home).pieces
    assert parsed == ["p1_25.csv"]
    assert len(before["trajectories"]) > 1
    for asset in ("trajectories", "segments", "observations"):
        assert len(set(before[asset]) - set(after[asset])) == 1


@pytest.mark.parametrize("form", ["pl.DataFrame", "Piece"])
def test_a_users_asset_is_called_once_for_each_recording(home, form):
    (home.root / "mine.py").write_text(EXTENSION.replace("FORM", form))
    home.settings_file.write_text('extensions = ["mine.py"]\n' + home.settings_file.read_text())
    results = made(home, "twice")
    frames = results.table("trajectories").group_by(name="recording", maintain_order=True).agg(seen=2 * pl.len())
    assert results.table("twice").rows() == frames.rows()
    assert results.table("frame_counts").filter(pl.col("name") == pl.col("of_segments"), vehicles=1).height == 24


def test_unusable_trips_and_side_files_stop_no_other_and_one_run_names_them_all(tmp_path):
    home, folder = quick_home(tmp_path / "home", TRIPS), tmp_path / "logs"
    write_trips(folder, range(4))
    (folder / "p0_8.csv").write_text("time,speed (m/s),gap\n" + "".join(f"{10 * row},9,20\n" for row in range(50)))
    shutil.copy(folder / "p0_8.csv", folder / "p0_9.csv")
    with (folder / "p0_9.csv").open("a") as file:
        file.write("500,9,20\n")
    (folder / "index.csv").write_text("trip,weather\n1,rain\n")
    output = fingerprint(home, "run", folder, "--until", "quality")
    assert {"p0_8.csv", "p0_9.csv"} <= set(re.findall(r"p\d_\d.csv", output.partition("Findings")[2]))
    assert "1 with no trajectories, skipped" in output
    assert table(home, "segments")["recording"].n_unique() == 4
    for file in folder.glob("p?_[0-3].csv"):
        file.unlink()
    assert {"p0_8.csv", "p0_9.csv"} <= set(re.findall(r"p\d_\d.csv", fingerprint(home, "run", status=1)))


@pytest.mark.parametrize(
    ("settings", "line"),
    [(TRIPS, "Drivers in the scorecard: 4."), (TRIPS.partition("\n")[2], "No trip names its driver")],
)
def test_the_summary_says_who_is_in_the_scorecard_or_why_nobody_is(tmp_path, settings, line):
    home = quick_home(tmp_path / "home", settings)
    write_trips(home.landing, range(4))
    assert line in fingerprint(home, "run", "--until", "scorecard")


def test_the_summary_of_speed_logs_names_no_segments_and_no_unknown_site(tmp_path):
    home = quick_home(tmp_path / "home")
    speeds = [50 + second % 20 for second in range(60)]
    pl.DataFrame({"time": range(60), "speed_kmh": speeds}).write_csv(home.landing / "monday.csv")
    said = " ".join(fingerprint(home, "run", "--until", "labels").partition("Results are in")[0].split())
    assert "Resampled from 1 Hz to 10 Hz. (monday)" in said
    assert "segment" not in said.partition("Rows kept")[2]


def test_speed_logs_train_nothing_and_their_people_stay_out_of_dagster_and_mlflow(tmp_path):
    home = quick_home(tmp_path / "home", TRIPS.replace(', gap = "gap"', ""))
    write_trips(home.landing, range(12))
    for file in list(home.landing.iterdir()):
        pl.read_csv(file).gather_every(5).write_csv(file.with_name(file.name.replace("p", "zyxwv")))
        file.unlink()
    (home.landing / "zyxwv0_99.csv").write_text("time,speed (m/s)\n0,fast\n1,slow\n")
    output = fingerprint(home, "run")
    assert "zyxwv0_99" in (home.root / "logs" / "files_are_readable.txt").read_text()
    shutil.copy(home.landing / "zyxwv0_0.csv", home.landing / "zyxwv1_98.csv")
    assert "zyxwv1_98" in fingerprint(home, "run", status=1)
    assert not re.search("label|classifier", output.partition("Scored")[2], re.I)
    assert re.search(r"Safety events: \d+ \(not measured: .*tailgating", output, re.I)
    assert not {"training_set", "lstm", "metrics", "ratings"} & set(re.findall(r"Made (\w+)", output))
    logs = [file for folder in (home.dagster, home.mlflow) for file in Path(folder).rglob("*") if file.is_file()]
    assert [file for file in logs if b"zyxwv" in file.read_bytes()] == []
