import polars as pl
import pytest

from fingerprint_dag.trajectories.tracks.track_checks import track_ends, unbroken_tracks, unique_frames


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
    tracks = track_ends(frames)
    assert (unbroken_tracks(frames, tracks), unique_frames(tracks)) == (unbroken, unique)
