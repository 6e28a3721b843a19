import errno
from concurrent.futures import ThreadPoolExecutor

import pytest

from fingerprint_dag.store.pieces import Pieces


def test_a_piece_is_made_once_by_however_many_makers(tmp_path):
    pieces, made = Pieces(tmp_path), []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda maker: pieces.make("a", lambda _: made.append(maker) or {"by": maker}), range(4)))
    assert made == [pieces.facts("a")["by"]]


def test_a_failed_attempt_leaves_no_piece(tmp_path):
    def fill(folder):
        (folder / "half").write_text("written")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Pieces(tmp_path).make("a", fill)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


def test_cleaning_up_keeps_only_what_is_named(tmp_path):
    pieces = Pieces(tmp_path)
    for name in "ab":
        pieces.make(name, lambda _: {})
    pieces.keep_only({"b"})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
