"""docker-compose.yml's services as local processes, with its commands, environments and health checks.

Only what a container provides is replaced: host names, ports and volumes become loopback, free ports and folders.
"""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).parents[2]
COMPOSE_FILE = ROOT / "docker-compose.yml"
PATIENCE_S = 600
LOOPBACK = "127.0.0.1"
PORTS = ("5432", "6379", "5000", "4000", "3000")
SEARCH_PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), *map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
)


def missing_programs(*names):
    return [name for name in names if not shutil.which(name, path=SEARCH_PATH)]


def read_services(variables):
    """The file's services, with `${NAME:-default}` and `${NAME:?message}` filled in."""

    def fill(match):
        name, kind, default = match.groups()
        return variables[name] if kind == "?" else variables.get(name, default)

    def filled(value):
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return [filled(each) for each in value]
        return re.sub(r"\$\{(\w+):([-?])([^}]*)}", fill, value) if isinstance(value, str) else value

    return filled(yaml.safe_load(COMPOSE_FILE.read_text())["services"])


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class Stack:
    """Use it in a `with` block, which stops all that was started and deletes its folder."""

    def __init__(self):
        # Not in pytest's folder, which the postgres user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="stack-")).resolve()
        self.folder.chmod(0o755)
        self.home = self.folder / "home"
        self.ports = dict(zip(PORTS, map(str, free_ports(len(PORTS))), strict=True))
        passwords = {name: secrets.token_hex() for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD")}
        self.services = read_services(passwords | {"WORKER_THREADS": "1"})
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def local(self, text):
        text = re.sub(rf"(?<=[/@])(?:{'|'.join(self.services)})(?=:\d)|(?<=-host=)code$|0\.0\.0\.0", LOOPBACK, text)
        text = re.sub(rf"\b(?:{'|'.join(PORTS)})\b", lambda port: self.ports[port[0]], text)
        return re.sub(r"(?:^|(?<==))(?:/data|/var/lib)/", f"{self.folder}/", text)

    def environment(self, service, name=None):
        own = {key: self.local(value) for key, value in self.services[service]["environment"].items()}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("FINGERPRINT_", "PG"))}
        return inherited | own | {"PATH": SEARCH_PATH, "FINGERPRINT_WORKER": name or service, "no_proxy": LOOPBACK}

    def call(self, service, command, name=None, **changed):
        """Run a command to its end, as `docker compose exec` would."""
        environment = self.environment(service, name) | changed
        return subprocess.run(
            command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE_S
        )

    def spawn(self, service, command, name, **options):
        """Start a command in a process group of its own."""
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command,
                env=self.environment(service, name),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        return self.processes[name]

    def command(self, service):
        return [self.local(word) for word in self.services[service]["command"]]

    def start(self, service, name=None):
        return self.spawn(service, self.command(service), name or service)

    def start_workers(self, *names, service="worker"):
        for name in names:
            self.start(service, name)
        self.wait_for(lambda: all(f"celery@{name} ready." in self.log(name) for name in names), *names)

    def start_servers(self):
        """PostgreSQL and Redis, and the home made ready for them."""
        self._start_postgres()
        self.spawn("redis", [*self.command("redis"), "--bind", LOOPBACK], "redis")
        self.wait_until_healthy("postgres", "redis")
        prepared = self.call("prepare", self.command("prepare"))
        assert prepared.returncode == 0, prepared.stderr

    def _start_postgres(self):
        """With what the image's entry point does first: a cluster, with the user and the database that it is given."""
        variables = self.environment("postgres")
        owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (data := Path(variables["PGDATA"])).mkdir(parents=True, mode=0o700)
        if owner:
            shutil.chown(data, **owner)
        (password := self.folder / "password").write_text(variables["POSTGRES_PASSWORD"])
        initdb = ["initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "--auth=scram-sha-256"]
        initdb += [f"--username={variables['POSTGRES_USER']}", f"--pwfile={password}"]
        options = {"env": variables, "cwd": self.folder, "check": True, "capture_output": True, **owner}
        subprocess.run(initdb, **options)
        create = f"CREATE DATABASE {variables['POSTGRES_DB']}\n".encode()
        subprocess.run(["postgres", "--single", "-F", "postgres"], input=create, **options)
        self.spawn("postgres", [*self.command("postgres"), "-h", LOOPBACK, "-k", ""], "postgres", **owner)

    def configure(self, settings):
        """Add these to the home's settings.toml."""
        with (self.home / "settings.toml").open("a") as file:
            file.writelines(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())

    def healthy(self, service, name=None, **changed):
        _, *command = self.services[service]["healthcheck"]["test"]
        return self.call(service, [self.local(word) for word in command], name, **changed).returncode == 0

    def wait_until_healthy(self, *services):
        for service in services:
            self.wait_for(lambda service=service: self.healthy(service), service, every_s=1)

    def wait_for(self, condition, *needed, every_s=0.2):
        """The condition's first true value. Fails at once if one of the `needed` processes has ended."""
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            ended = [name for name in needed if self.processes[name].poll() is not None]
            if ended or time.monotonic() > deadline:
                logs = "\n".join(f"== {name}\n{self.log(name)[-3000:]}" for name in ended or self.processes)
                raise AssertionError(f"{f'{ended} ended' if ended else 'Waited in vain'}:\n{logs}")
            time.sleep(every_s)
        return value

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def stop(self, name):
        """Kill the process and all that it started."""
        process = self.processes.pop(name)
        if process.poll() is not None:
            return
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        if name == "postgres":  # killed, it would leave its shared memory behind
            process.send_signal(signal.SIGQUIT)
            process.wait(PATIENCE_S)
        else:
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
