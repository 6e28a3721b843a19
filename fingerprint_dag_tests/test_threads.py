import threading

import pytest

from fingerprint_dag import threads


@pytest.fixture(autouse=True)
def _four_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 4)


def test_results_come_in_order_and_few_items_are_taken_ahead():
    items = iter(range(100))
    results = threads.map_ahead(lambda number: -number, items, 2)
    assert [next(results) for _ in range(5)] == [0, -1, -2, -3, -4]
    assert next(items) == 7


@pytest.mark.parametrize(("cores", "items", "is_here"), [(4, 1, True), (1, 5, True), (4, 5, False)])
def test_one_item_or_one_core_starts_no_thread(monkeypatch, cores, items, is_here):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    used = set(threads.map_ahead(lambda _: threading.get_ident(), range(items), 2))
    assert (used == {threading.get_ident()}) == is_here


def test_no_more_jobs_run_at_once_than_the_process_has_threads(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    workers = threads.side_by_side(lambda _: threading.Event().wait(0.02) or threading.get_ident(), range(5))
    assert len(set(workers)) <= 2


def test_a_failing_job_stops_the_others():
    stop = threading.Event()
    with pytest.raises(ZeroDivisionError):
        threads.side_by_side(lambda job: 1 / job and stop.wait(), [0, 1, 1], stop)
