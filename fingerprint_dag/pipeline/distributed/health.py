"""Whether a worker could run a step now."""

from tempfile import TemporaryFile

from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.broker import celery_app, check_redis
from fingerprint_dag.pipeline.distributed.environment import team_folder
from fingerprint_dag.pipeline.distributed.instance import open_team_instance
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import Home

ANSWER_S = 10


def check_worker(home: Home, name: str) -> None:
    with TemporaryFile(dir=team_folder(home)), open_team_instance(home) as instance, celery_app(Settings()) as app:
        instance.get_runs(limit=1)
        check_redis(app)
        if not app.control.ping([name], timeout=ANSWER_S):
            raise FingerprintError(f"The worker {name} does not answer. Its log says why.")
