import errno
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from fingerprint_dag.store.pieces import Pieces, digest


def test_a_piece_is_made_once_by_however_many_makers(tmp_path):
    pieces, made = Pieces(tmp_path), []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda maker: pieces.make("a", lambda _: made.append(maker) or {"by": maker}), range(4)))
    assert made == [pieces["a"].facts["by"]]


def test_a_failed_attempt_leaves_no_piece(tmp_path):
    def fill(folder):
        (folder / "half").write_text("written")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Pieces(tmp_path).make("a", fill)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


def test_cleaning_up_keeps_what_is_named_what_is_recent_and_what_is_not_ours(tmp_path):
    pieces, names = Pieces(tmp_path), [f"labels-{digest(number)}" for number in range(4)]
    for name in names:
        pieces.make(name, lambda _: {})
    for name in names[1:]:
        pieces.retain(name, [name], most_labels=2)
    own = [tmp_path / name for name in ("notes.txt", "chess-set", ".draft.tmp")]
    for path in own:
        path.mkdir()
    pieces.keep_only({names[0]})
    pieces.remove_attempts()
    assert list(map(pieces.has, names)) == [True, False, True, True]
    assert all(path.exists() for path in own)


@pytest.mark.parametrize("file", ["facts.json", "table.parquet"])
@pytest.mark.parametrize(
    "left", [lambda whole: b"", lambda whole: bytes(len(whole)), lambda whole: whole[:-9] + bytes(9)]
)
def test_a_piece_that_a_power_cut_left_short_or_filled_with_zeros_is_made_again(tmp_path, file, left):
    def fill(folder):
        pl.DataFrame({"x": [1]}).write_parquet(folder / "table.parquet")
        return {}

    (pieces := Pieces(tmp_path)).make("a", fill)
    (tmp_path / "a" / file).write_bytes(left((tmp_path / "a" / file).read_bytes()))
    assert not pieces.has("a")
    pieces.make("a", fill)
    assert pieces["a"].read("table")["x"].to_list() == [1]
