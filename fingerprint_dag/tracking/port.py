"""Ports on this machine for `fingerprint ui`. MLflow's is remembered in the home, since Dagster stores links to it."""

import socket
from collections.abc import Collection
from contextlib import suppress

from fingerprint_dag.atomic import replace_text
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

HOST = "127.0.0.1"
DAGSTER_PORTS = range(3000, 3100)
MLFLOW_PORTS = range(5000, 5060)  # browsers refuse 5060


def is_free(port: int) -> bool:
    # macOS lets a server have 127.0.0.1 while another, such as AirPlay's, has the same port on all addresses.
    for address in (HOST, ""):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the servers do
            try:
                probe.bind((address, port))
            except OSError:
                return False
    return True


def first_free(ports: Collection[int], setting: str) -> int:
    if port := next(filter(is_free, ports), None):
        return port
    raise FingerprintError(f"Ports {min(ports)} to {max(ports)} are all in use. Choose one with --set {setting}=PORT.")


def remembered_port(home: Home) -> int | None:
    with suppress(OSError, ValueError):
        return int((home.mlflow / "port").read_text())
    return None


def remember_port(home: Home, port: int) -> None:
    replace_text(home.mlflow / "port", str(port))


def mlflow_port(home: Home, settings: Settings) -> int:
    """The port for a link: where the home's `ui` serves MLflow, or will when it is started."""
    if not (port := settings.mlflow_port or remembered_port(home)):
        remember_port(home, port := next(filter(is_free, MLFLOW_PORTS), MLFLOW_PORTS[0]))
    return port
