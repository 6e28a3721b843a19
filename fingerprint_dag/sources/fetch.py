"""Download NGSIM from the FHWA portal, through Socrata's API."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import polars as pl
import requests

from fingerprint_dag.atomic import replacing
from fingerprint_dag.errors import FingerprintError, UsageError, describe
from fingerprint_dag.schema import SIMULATED_SITE
from fingerprint_dag.sources.formats.sites import SITES, site_name

PORTAL = "https://data.transportation.gov"
DATA_SET = "8ect-6jqj"
CREDIT = (
    "Data: U.S. Department of Transportation, Federal Highway Administration, Next Generation Simulation (NGSIM) "
    "Vehicle Trajectories, doi 10.21949/1504477. Licence: CC BY-SA 3.0."
)
PORTAL_SITES = [name for name in SITES if name != SIMULATED_SITE]
TOKEN_VARIABLE = "SOCRATA_APP_TOKEN"
PAGE_ROWS = 50_000  # the most that every version of the API allows; with no limit it sends 1,000
ATTEMPTS = 8
FIRST_WAIT_S = 2.0  # doubles with each attempt
LONGEST_WAIT_S = 60
TIMEOUT_S = (15, 300)  # to connect, and between bytes: deep pages take the portal long to find


def fetch_ngsim(
    landing: Path, site: str | None, progress: Callable[[int, int], None], portal: str = PORTAL
) -> list[Path]:
    """One CSV in `landing` for the site, or for each of the four. `progress` gets the rows done and the rows in all.

    A site that is already there in full is not downloaded again.
    """
    sites = PORTAL_SITES if site is None else [site_name(site)]
    if sites[0] not in PORTAL_SITES:
        raise UsageError(f"NGSIM has no site {site!r}. Choose one of {', '.join(PORTAL_SITES)}.")
    paths = {name: landing / f"ngsim_{name}.csv" for name in sites}
    try:
        landing.mkdir(parents=True, exist_ok=True)
        with requests.Session() as session:
            if token := os.environ.get(TOKEN_VARIABLE, "").strip():
                session.headers["X-App-Token"] = token
            api = _Api(session, f"{portal.rstrip('/')}/resource/{DATA_SET}.csv")
            counts = {name: api.count(name) for name in sites}
            wanted = [name for name in sites if not _is_downloaded(paths[name], counts[name])]
            total = sum(counts.values())
            done = total - sum(counts[name] for name in wanted)

            def advance(rows: int) -> None:
                nonlocal done
                done += rows
                progress(done, total)

            advance(0)
            for name in wanted:
                _download(api, name, counts[name], paths[name], advance)
    except OSError as error:
        raise FingerprintError(f"Cannot save the download in {landing}: {describe(error)}") from error
    return list(paths.values())


class _TransientError(Exception):
    """The same request may well succeed later."""


@dataclass(frozen=True)
class _Api:
    session: requests.Session
    url: str

    def count(self, site: str) -> int:
        answer = self._query(site, {"$select": "count(*) AS total"}, "total")
        if not (rows := answer["total"].cast(pl.Int64, strict=False).sum()):
            raise FingerprintError(f"{self.url} has no rows for {site}. Download the data in a browser instead.")
        return int(rows)

    def page(self, site: str, offset: int) -> pl.DataFrame:
        # Without an order, Socrata's pages may overlap and leave gaps.
        return self._query(site, {"$order": ":id", "$limit": str(PAGE_ROWS), "$offset": str(offset)}, "vehicle_id")

    def _query(self, site: str, clauses: dict[str, str], column: str) -> pl.DataFrame:
        for attempt in range(ATTEMPTS):
            if attempt:
                time.sleep(min(FIRST_WAIT_S * 2 ** (attempt - 1), LONGEST_WAIT_S))
            try:
                return self._request({"$where": f"location='{site}'", **clauses}, column)
            except _TransientError as error:
                failure = error
        raise FingerprintError(
            f"Cannot download {site} from {self.url} after {ATTEMPTS} attempts: {failure}. "
            "Check the connection and run again; sites already downloaded are kept."
        ) from failure

    def _request(self, clauses: dict[str, str], column: str) -> pl.DataFrame:
        """The answer as text cells, if it is a whole table with this column."""
        try:
            response = self.session.get(self.url, params=clauses, timeout=TIMEOUT_S)
        except requests.RequestException as error:
            raise _TransientError(f"the request failed ({type(error).__name__})") from error
        status = response.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise _TransientError(f"the portal is throttling this address (an app token in {TOKEN_VARIABLE} helps)")
        if status == HTTPStatus.ACCEPTED or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise _TransientError(f"the portal answered with status {status}{_reason(response)}")
        if status != HTTPStatus.OK:
            raise FingerprintError(
                f"{self.url} refused the request with status {status}{_reason(response)}. "
                f"Check {TOKEN_VARIABLE} if it is set, or download the data in a browser instead."
            )
        try:
            table = pl.read_csv(response.content, infer_schema=False)
        except pl.exceptions.PolarsError:
            table = pl.DataFrame()
        if column not in table.columns or not response.content.endswith(b"\n"):
            raise _TransientError("the answer was cut short, or was not the table asked for")
        return table


def _reason(response: requests.Response) -> str:
    """The portal's own words, in brackets, and never with the app token in them."""
    try:
        message = response.json()["message"]
    except (ValueError, KeyError, TypeError):
        is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
        message = response.headers.get("X-Error-Message") or (response.text if is_plain else response.reason)
    text = str(message or "").replace(str(response.request.headers.get("X-App-Token", "")), "")
    words = "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")
    return f" ({words})" if words else ""


def _is_downloaded(path: Path, rows: int) -> bool:
    if not os.path.lexists(path):
        return False
    with path.open("rb") as lines:
        if sum(1 for _ in lines) != rows + 1:
            raise _in_the_way(path)
    return True


def _download(api: _Api, site: str, expected: int, path: Path, advance: Callable[[int], None]) -> None:
    # The folder may be watched, so the file takes its name only when it is whole.
    received, headers = 0, set()
    with replacing(path) as hidden:
        with hidden.open("xb") as file:
            while received < expected and (page := api.page(site, received)).height:
                page.write_csv(file, include_header=not received)
                headers.add(tuple(page.columns))
                received += page.height
                advance(page.height)
        if received != expected or len(headers) > 1 or api.count(site) != expected:
            raise FingerprintError(
                f"The download of {site} is incomplete, or the data changed meanwhile: {api.url} announced "
                f"{expected:,} rows and sent {received:,}. They were not kept; run again."
            )
        if os.path.lexists(path):
            raise _in_the_way(path)


def _in_the_way(path: Path) -> FingerprintError:
    return FingerprintError(f"{path} exists and is not this download. It was left as it is; move it and run again.")
