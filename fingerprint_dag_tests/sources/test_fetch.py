"""The downloader, against a local server that follows Socrata's documentation. The real portal is never called."""

import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import polars as pl
import pytest

from fingerprint_dag.errors import FingerprintError, UsageError
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources import fetch
from fingerprint_dag.trajectories.load import load_recordings

ROWS = {"us-101": 2_700, "i-80": 1_200, "lankershim": 30, "peachtree": 1}
HEADER = '"vehicle_id","frame_id","local_y","v_vel","location"\n'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        portal, address = self.server, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        portal.requests.append((query, self.headers.get("X-App-Token")))
        portal.before_answer(query)
        rows = portal.rows[query["$where"].removeprefix("location=").strip("'")]
        if query.get("$select") == "count(*) AS total":
            body = f'"total"\n"{len(rows) + portal.overcount}"\n'
        else:
            rows = rows if query.get("$order") == ":id" else random.Random(len(portal.requests)).sample(rows, len(rows))
            body = HEADER + "".join(rows[int(query.get("$offset", 0)) :][: int(query.get("$limit", 1000))])
        fault = portal.faults.get(len(portal.requests))
        if fault == "hang up":
            return
        body = "<html>Down for maintenance</html>\n" if fault == "web page" else body
        body = '{"code": "permission_denied", "message": "Invalid app_token made-up"}' if fault == 403 else body
        found = address.path == "/resource/8ect-6jqj.csv"
        self.send_response(fault if isinstance(fault, int) else 200 if found else 404)
        if fault != "cut silently":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write((body[:-14] if fault in ("cut", "cut silently") else body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def portal(monkeypatch, tmp_path):
    monkeypatch.setattr(fetch, "PAGE_ROWS", 1_200)
    monkeypatch.setattr(fetch, "FIRST_WAIT_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(fetch.TOKEN_VARIABLE, raising=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.rows = {
            site: [f'"7","{frame}","{4 * frame}","40","{site}"\n' for frame in range(count)]
            for site, count in ROWS.items()
        }
        server.requests, server.faults, server.overcount, server.progress = [], {}, 0, []
        server.before_answer = lambda query: None
        server.landing = tmp_path / "landing"
        server.fetch = lambda site: fetch.fetch_ngsim(
            server.landing, site, lambda *rows: server.progress.append(rows), f"http://127.0.0.1:{server.server_port}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def is_whole(path, site):
    return pl.read_csv(path).rows() == [(7, frame, 4 * frame, 40, site) for frame in range(ROWS[site])]


def test_every_site_arrives_whole_in_its_own_file(portal):
    paths = portal.fetch(None)
    assert sorted(portal.landing.iterdir()) == sorted(paths)
    assert all(is_whole(path, site) for path, site in zip(paths, ROWS, strict=True))
    assert portal.progress == [(done, 3931) for done in (0, 1200, 2400, 2700, 3900, 3930, 3931)]


def test_the_download_of_one_site_can_be_read(portal):
    ((recording, _),) = load_recordings(portal.fetch("US101"), Settings())
    assert (recording.info.site, recording.frames.height) == ("us-101", 2_700)


def test_nothing_shows_in_landing_until_it_is_whole(portal):
    seen = []
    portal.before_answer = lambda query: seen.extend(path.name for path in portal.landing.iterdir())
    portal.fetch("us-101")
    assert seen
    assert all(name.startswith(".") for name in seen)


@pytest.mark.parametrize("fault", [202, 429, 500, 503, "hang up", "cut", "cut silently", "web page"])
def test_a_passing_fault_is_retried(portal, fault):
    portal.faults = {1: fault, 4: fault, 5: fault}
    assert is_whole(*portal.fetch("us-101"), "us-101")


@pytest.mark.parametrize(("fault", "message", "requests"), [(429, "throttling", 10), (403, "status 403", 3)])
def test_a_lasting_fault_is_explained_and_leaves_nothing(portal, fault, message, requests):
    portal.faults = dict.fromkeys(range(3, 99), fault)
    with pytest.raises(FingerprintError, match=message):
        portal.fetch("us-101")
    assert len(portal.requests) == requests
    assert not list(portal.landing.iterdir())


def test_a_refusal_gives_the_portals_reason_but_not_the_token(portal, monkeypatch):
    monkeypatch.setenv(fetch.TOKEN_VARIABLE, "made-up")
    portal.faults = {1: 403}
    with pytest.raises(FingerprintError, match=r"status 403 \(Invalid app_token\)"):
        portal.fetch("us-101")


def test_missing_rows_are_noticed(portal):
    portal.overcount = 1
    with pytest.raises(FingerprintError, match="announced 2,701 rows and sent 2,700"):
        portal.fetch("us-101")
    assert not list(portal.landing.iterdir())


def test_rows_added_during_the_download_are_noticed(portal):
    rows = portal.rows["i-80"]
    portal.before_answer = lambda query: "$offset" in query and rows.insert(0, rows[0])
    with pytest.raises(FingerprintError, match="changed meanwhile"):
        portal.fetch("i-80")


def test_a_second_run_downloads_only_the_sites_that_are_missing(portal):
    portal.fetch("us-101")
    portal.requests.clear()
    assert len(portal.fetch(None)) == 4
    assert sum("us-101" in query["$where"] for query, _ in portal.requests) == 1


@pytest.mark.parametrize("appears_midway", [False, True])
def test_a_users_file_is_never_overwritten(portal, appears_midway):
    own = portal.landing / "ngsim_i-80.csv"
    portal.before_answer = lambda query: ("$offset" in query) == appears_midway and own.write_text("mine")
    with pytest.raises(FingerprintError, match="move it"):
        portal.fetch("i-80")
    assert list(portal.landing.iterdir()) == [own]
    assert own.read_text() == "mine"


def test_an_unknown_site_is_refused_before_any_request(portal):
    with pytest.raises(UsageError, match="us-101, i-80, lankershim, peachtree"):
        portal.fetch("us-102")
    assert not portal.requests


def test_an_app_token_goes_with_every_request(portal, monkeypatch):
    monkeypatch.setenv(fetch.TOKEN_VARIABLE, "made-up")
    portal.fetch("peachtree")
    assert {token for _, token in portal.requests} == {"made-up"}
