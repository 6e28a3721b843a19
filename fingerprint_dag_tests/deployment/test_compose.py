import json
import re
import shlex
import subprocess
from importlib.util import find_spec

import pytest

from fingerprint_dag_tests.deployment.stack import COMPOSE_FILE, ROOT, SEARCH_PATH, missing_programs, read_services

PASSWORDS = {"POSTGRES_PASSWORD": "first-secret", "REDIS_PASSWORD": "second-secret"}
SERVICES = read_services(PASSWORDS)
OWN = {name: service for name, service in SERVICES.items() if "build" in service}
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def compose_config(tmp_path, variables):
    (env_file := tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    options = ["--file", str(COMPOSE_FILE), "--env-file", str(env_file), "--profile", "gpu"]
    command = ["docker-compose", *options, "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": SEARCH_PATH, "HOME": str(tmp_path)}, capture_output=True, text=True)


@pytest.mark.services
def test_compose_accepts_the_file_and_reads_it_as_the_tests_do(tmp_path, require_programs):
    require_programs("docker-compose")
    done = compose_config(tmp_path, PASSWORDS)
    assert done.returncode == 0, done.stderr
    resolved = json.loads(done.stdout)["services"]
    assert set(resolved) == set(SERVICES)
    for name, service in SERVICES.items():
        for key in ("command", "environment"):
            assert resolved[name][key] == service[key]
        assert resolved[name].get("healthcheck", {}).get("test") == service.get("healthcheck", {}).get("test")


@pytest.mark.services
@pytest.mark.parametrize("absent", PASSWORDS)
def test_compose_refuses_to_start_without_a_password(tmp_path, require_programs, absent):
    require_programs("docker-compose")
    done = compose_config(tmp_path, {name: value for name, value in PASSWORDS.items() if name != absent})
    assert done.returncode != 0
    assert absent in done.stderr


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.services
def test_postgres_and_redis_claim_a_port_of_the_host_only_when_it_is_set(tmp_path, require_programs):
    require_programs("docker-compose")

    def published(variables):
        services = json.loads(compose_config(tmp_path, PASSWORDS | variables).stdout)["services"]
        ports = {name: port for name, service in services.items() for port in service.get("ports", [])}
        assert {port["host_ip"] for port in ports.values()} == {"127.0.0.1"}
        return {name: port.get("published") for name, port in ports.items()}

    assert published({}) == {"postgres": None, "redis": None, "mlflow": "5000", "webserver": "3000"}
    own = {"POSTGRES_PORT": 1, "REDIS_PORT": 2, "MLFLOW_PORT": 3, "DAGSTER_PORT": 4}
    assert published(own) == {"postgres": "1", "redis": "2", "mlflow": "3", "webserver": "4"}


@pytest.mark.services
@pytest.mark.parametrize("user_id", [0, 1000])
def test_the_images_user_can_have_any_id(tmp_path, require_programs, user_id):
    require_programs("useradd")
    (accounts := tmp_path / "etc").mkdir()
    (accounts / "passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (accounts / "group").write_text("root:x:0:\n")
    [command] = re.findall(r"^RUN useradd (.*) \\$", DOCKERFILE, re.MULTILINE)
    options = shlex.split(command.replace("$USER_ID", str(user_id)).replace("--create-home", ""))  # it needs root
    subprocess.run(["useradd", "--prefix", tmp_path, *options], env={"PATH": SEARCH_PATH}, check=True)
    assert f":{user_id}:" in re.findall(r"^fingerprint:[^:]*(:\d+:)", (accounts / "passwd").read_text(), re.MULTILINE)


def test_only_the_service_that_runs_commands_can_write_to_the_landing_folder():
    mounts = {name: mount for name, service in OWN.items() for mount in service["volumes"] if "target" in mount}
    assert {mount["target"] for mount in mounts.values()} == {"/data/home/landing"}
    assert [name for name, mount in mounts.items() if not mount.get("read_only")] == ["code"]


def test_only_the_gpu_workers_image_has_cuda():
    builds = {name: service["build"]["args"]["TORCH"] for name, service in OWN.items()}
    assert builds == dict.fromkeys(OWN, "cpu") | {"gpu-worker": "cuda"}


def test_an_edit_to_the_code_installs_no_dependency_again():
    before, after = DOCKERFILE.split("COPY fingerprint_dag ")
    assert before.index("python scripts/install_torch.py") < before.index("COPY pyproject.toml")
    assert all("--no-deps" in line for line in after.splitlines() if "pip install" in line)
    assert "install_torch" not in after


def test_every_lasting_service_has_a_health_check():
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == ["prepare"]


def test_nothing_runs_as_root():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["fingerprint"]
    assert {service.get("user") for service in OWN.values()} == {None}
    assert {SERVICES[name]["user"] for name in SERVICES.keys() - OWN.keys()} == {"postgres", "redis"}


def test_mlflow_telemetry_is_off_in_every_service_that_has_mlflow():
    assert {service["environment"]["MLFLOW_DISABLE_TELEMETRY"] for service in OWN.values()} == {"true"}


def test_the_image_is_built_from_files_that_exist_and_from_no_others():
    copied = {name for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE) for name in line.split()[:-1]}
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
    assert all((ROOT / service["build"]["context"] / "Dockerfile").is_file() for service in OWN.values())


def test_the_commands_and_modules_that_services_name_are_installed():
    commands = [service["command"] for service in OWN.values()]
    assert missing_programs(*(command[0] for command in commands)) == []
    modules = set(re.findall(r"fingerprint_dag[\w.]+", json.dumps(commands)))
    assert len(modules) == 2
    assert all(map(find_spec, modules))
