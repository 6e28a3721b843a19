"""`fingerprint ui`: Dagster's web server and daemon, and MLflow, on this machine only."""

import json
import os
import signal
import socket
import subprocess
import sysconfig
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import requests
from filelock import Timeout

from fingerprint_dag.commands.console import say
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.errors import FingerprintError, UsageError, describe
from fingerprint_dag.pipeline.distributed.environment import REDIS_VARIABLE, uses_workers
from fingerprint_dag.pipeline.instance import dagster_folder, open_instance
from fingerprint_dag.pipeline.session import OVERRIDES_VARIABLE, standing_settings
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import HOME_VARIABLE, Home
from fingerprint_dag.tracking.database import artifact_root, open_database
from fingerprint_dag.tracking.location import HOST, MLFLOW_PORTS, browser_url, is_free, remember_port, remembered_port

DAGSTER_PORTS = range(3000, 3100)
GRACE_S = 5  # for a server to stop, before it is killed
RELOAD = "mutation { reloadWorkspace { __typename } }"


def ui(home: Home, overrides: Mapping[str, Any]) -> None:
    if uses_workers():
        raise UsageError(f"With workers, the deployment serves the UIs. To run them here, unset {REDIS_VARIABLE}.")
    settings = standing_settings(home, overrides)
    Graph.load(home, settings)
    try:
        lock = home.create().lock("ui").acquire(blocking=False)
    except Timeout:
        raise FingerprintError(f"`fingerprint ui` is already running for {home.root}.") from None
    # Also where the caller ignores SIGINT, as a shell does for a command in the background. But nohup is obeyed.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    started: set[psutil.Process] = set()
    with lock:
        try:
            _serve(home, settings, overrides, started)
        except KeyboardInterrupt:
            say("Stopping.")
        finally:
            _stop(started)


def choose_ports(home: Home, settings: Settings) -> dict[str, int]:
    """By the name of its setting, each server's port: the one that is set, or a free one."""
    ports = {"dagster_port": settings.dagster_port or _first_free(DAGSTER_PORTS, "dagster_port")}
    last = remembered_port(home)
    if not settings.mlflow_uri:
        wanted = [port for port in (last, *MLFLOW_PORTS) if port and port != ports["dagster_port"]]
        ports["mlflow_port"] = settings.mlflow_port or _first_free(wanted, "mlflow_port")
    for setting, port in ports.items():
        if not is_free(port):
            raise FingerprintError(
                f"Port {port} is in use. Stop what uses it, or take a free one with --set {setting}=none."
            )
    if port := ports.get("mlflow_port", 0):
        remember_port(home, port)
        if last and last != port:
            say(f"MLflow moves from port {last} to {port}. Links in Dagster's earlier runs still lead to {last}.")
    return ports


def _first_free(ports: Collection[int], setting: str) -> int:
    if port := next(filter(is_free, ports), None):
        return port
    raise FingerprintError(f"Ports {min(ports)} to {max(ports)} are all in use. Choose one with --set {setting}=PORT.")


def _program(name: str) -> str:
    return str(Path(sysconfig.get_path("scripts"), name))


def _commands(home: Home, settings: Settings) -> dict[str, list[str]]:
    code = ["--module-name", "fingerprint_dag.definitions", "--working-directory", str(dagster_folder(home))]
    commands = {
        "dagster-webserver": [_program("dagster-webserver"), *code, "--host", HOST, f"--port={settings.dagster_port}"],
        "dagster-daemon": [_program("dagster-daemon"), "run", *code, "--log-level", "warning"],
    }
    if not settings.mlflow_uri:
        commands["mlflow"] = [
            *(_program("mlflow"), "server", "--host", HOST, "--port", str(settings.mlflow_port), "--workers", "1"),
            *("--backend-store-uri", open_database(home), "--default-artifact-root", artifact_root(home)),
            "--no-serve-artifacts",
        ]
    return commands


def _serve(home: Home, settings: Settings, overrides: Mapping[str, Any], started: set[psutil.Process]) -> None:
    settings = settings.model_copy(update=(ports := choose_ports(home, settings)))
    say("Starting Dagster and MLflow.")
    open_instance(home).dispose()  # so that the two Dagster processes do not race to create its databases
    environment = os.environ | {
        HOME_VARIABLE: str(home.root),
        OVERRIDES_VARIABLE: json.dumps(overrides),
        "DAGSTER_HOME": str(dagster_folder(home)),
        "DAGSTER_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # its job workers, which we do not use, take 2 GB
    }
    (logs := home.root / "logs").mkdir(exist_ok=True)
    servers = {}
    for name, command in _commands(home, settings).items():
        with (logs / f"{name}.log").open("w") as log:
            servers[name] = subprocess.Popen(
                command,
                cwd=dagster_folder(home),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
    announced, loaded = False, _loadable(home, overrides)
    while True:
        # Remembered as they appear: once its parent has gone, a process is no longer among our descendants.
        started -= {process for process in started if not process.is_running()}
        started.update(psutil.Process().children(recursive=True))
        time.sleep(1)
        for name, server in servers.items():
            if server.poll() is not None:
                raise FingerprintError(f"{name} stopped. The reason is at the end of {logs / f'{name}.log'}.")
        if not announced and (announced := all(map(_listening, ports.values()))):
            say(f"Dagster  http://{HOST}:{settings.dagster_port}")
            say(f"MLflow   {browser_url(home, settings, settings.mlflow_uri)}")
            say(f"Files put in {home.landing} are picked up. Ctrl-C stops everything.")
        if announced and (now := _loadable(home, overrides)) != loaded:
            if isinstance(now, str):
                say(f"Error: {now}\nNothing runs until that is put right.")
            elif isinstance(loaded, str):
                say("The settings and the extensions load again.")
            loaded = now
            with suppress(requests.RequestException):  # so that Dagster shows the error, or the new assets
                session = requests.Session()
                session.trust_env = False  # no proxy
                session.post(f"http://{HOST}:{settings.dagster_port}/graphql", json={"query": RELOAD}, timeout=120)


def _loadable(home: Home, overrides: Mapping[str, Any]) -> object:
    """What Dagster's definitions are made from, or the message that says why they cannot be."""
    try:
        settings = standing_settings(home, overrides)
        return Graph.load(home, settings).extensions, settings.schedule_cron
    except (FingerprintError, OSError) as error:
        return describe(error)


def _stop(started: set[psutil.Process]) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    alive = list(started | set(psutil.Process().children(recursive=True)))
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                end(process)
        deadline = time.monotonic() + GRACE_S
        while (alive := list(filter(_is_alive, alive))) and time.monotonic() < deadline:
            time.sleep(0.1)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
