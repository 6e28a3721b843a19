import polars as pl
import pytest

from fingerprint_dag.pipeline import checks
from fingerprint_dag_tests.homes import fingerprint, quick_home, table, write_recording


@pytest.mark.parametrize(
    ("ids", "frame", "track", "unbroken", "unique"),
    [
        ("aaab", [1, 2, 5, 1], [0, 0, 1, 2], True, True),
        ("aaab", [1, 2, 4, 1], [0, 0, 0, 1], False, True),
        ("aabb", [1, 2, 3, 4], [0, 0, 0, 0], False, True),
        ("abab", [1, 1, 2, 2], [0, 1, 0, 1], False, True),
        ("aaaa", [1, 2, 2, 3], [0, 0, 1, 1], True, False),
    ],
)
def test_broken_tracks_and_repeated_frames_are_caught(ids, frame, track, unbroken, unique):
    frames = pl.DataFrame({"vehicle_id": list(ids), "frame": frame, "track": track, "studied": True})
    tracks = checks.track_ends(frames)
    assert (checks.unbroken_tracks(frames, tracks), checks.unique_frames(tracks)) == (unbroken, unique)


@pytest.mark.parametrize(("value", "finite"), [(None, True), (float("nan"), False), (float("inf"), False)])
def test_only_nulls_and_finite_numbers_pass(value, finite):
    assert checks.finite(pl.DataFrame({"x": [1.0, value]})) == finite


def test_a_failed_check_stops_the_run_and_publishes_nothing(tmp_path, monkeypatch):
    home = quick_home(tmp_path / "home")
    write_recording(home.landing / "first.csv", 0)
    fingerprint(home, "run", "--until", "labels")
    before = table(home, "labels")
    write_recording(home.landing / "second.csv", 1)
    monkeypatch.setattr(checks, "finite", lambda _: False)
    assert "finite_values" in fingerprint(home, "run", "--until", "labels", status=1)
    assert table(home, "labels").equals(before)
