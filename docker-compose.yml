# A team's deployment. docs/deployment.md says how to start it, and what goes in .env.
name: fingerprint

x-environment: &environment
  FINGERPRINT_HOME: /data/home
  DAGSTER_HOME: /data/home/team
  FINGERPRINT_POSTGRES_URL: postgresql+psycopg2://fingerprint@postgres:5432/dagster
  FINGERPRINT_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  MLFLOW_DISABLE_TELEMETRY: "true"
  DO_NOT_TRACK: "true"

x-health: &health
  interval: 30s
  timeout: 30s
  start_period: 3m

x-build-arguments: &build-arguments
  USER_ID: ${USER_ID:-1000}
  TORCH: ${TORCH:-cpu}
  TORCH_INDEX: ${TORCH_INDEX:-}

x-landing: &landing
  type: bind
  source: ${LANDING:-./fingerprint_home/landing}
  target: /data/home/landing
  bind:
    create_host_path: false

x-application: &application
  build:
    context: .
    args: *build-arguments
  init: true
  restart: unless-stopped
  environment: *environment
  volumes:
    - ${SHARED_HOME:-home}:/data/home
    - { <<: *landing, read_only: true }
  depends_on:
    prepare: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *application
  environment:
    <<: *environment
    OMP_NUM_THREADS: ${WORKER_THREADS:-2}
    POLARS_MAX_THREADS: ${WORKER_THREADS:-2}
  depends_on:
    mlflow: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck:
    <<: *health
    test: [CMD, python, -m, fingerprint_dag.pipeline.distributed, check-worker]
    interval: 2m

x-dagster: &dagster
  <<: *application
  depends_on:
    code: { condition: service_healthy }

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    user: postgres
    command: [postgres, -p, "5432"]
    environment:
      POSTGRES_USER: fingerprint
      POSTGRES_DB: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PGDATA: /var/lib/postgresql/data
    # For workers on other machines. Unless a port is set, Docker takes a free one: the host may have its own server.
    ports: ["127.0.0.1:${POSTGRES_PORT:-}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # By its network name: the image asks no password of connections from itself.
      test: [CMD, psql, "postgresql://fingerprint@postgres:5432/dagster", --command, SELECT 1]

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    command: [redis-server, --port, "6379", --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${REDIS_PORT:-}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", SET, health, ok]

  # Runs once at each start: creates the databases, and points the home's settings.toml at MLflow.
  prepare:
    <<: *application
    restart: "no"
    command:
      - python
      - -m
      - fingerprint_dag.pipeline.distributed
      - prepare
      - --default=mlflow_uri=http://mlflow:5000
      - --default=mlflow_browser_url=http://127.0.0.1:${MLFLOW_PORT:-5000}
    depends_on:
      postgres: { condition: service_healthy }

  mlflow:
    <<: *application
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=postgresql+psycopg2://fingerprint@postgres:5432/mlflow
      - --artifacts-destination=/data/artifacts
      - --allowed-hosts=mlflow:*,localhost:*,127.0.0.1:*
    environment:
      <<: *environment
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false" # its job workers, which we do not use, take 2 GB
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: ["artifacts:/data/artifacts"]
    healthcheck:
      <<: *health
      # A query, under the name that workers use: /health says 200 even to a host that the API refuses.
      test:
        - CMD
        - python
        - -c
        - >-
          from urllib.request import urlopen;
          urlopen("http://mlflow:5000/api/2.0/mlflow/experiments/search?max_results=1")

  # Loads the definitions, evaluates the sensor, and orchestrates the runs that the daemon and the web server start.
  code:
    <<: *application
    command: [dagster, api, grpc, --module-name=fingerprint_dag.definitions, --host=0.0.0.0, --port=4000]
    # Commands are run here, and `fingerprint fetch` writes to the landing folder.
    volumes: ["${SHARED_HOME:-home}:/data/home", *landing]
    healthcheck:
      <<: *health
      test: [CMD, dagster, api, grpc-health-check, --host=127.0.0.1, --port=4000]

  webserver:
    <<: *dagster
    command: [dagster-webserver, --grpc-host=code, --grpc-port=4000, --host=0.0.0.0, --port=3000]
    ports: ["127.0.0.1:${DAGSTER_PORT:-3000}:3000"]
    healthcheck:
      <<: *health
      # Lists the runs and the jobs, which takes both PostgreSQL and the code server.
      test:
        - CMD
        - python
        - -c
        - >-
          from urllib.request import urlopen;
          query = "{runsOrError(limit:1){__typename},repositoriesOrError{...on+RepositoryConnection{nodes{jobs{name}}}}}";
          answer = urlopen("http://webserver:3000/graphql?query=" + query).read().decode();
          assert '"Runs"' in answer and "profile_drivers" in answer, answer

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, --grpc-host=code, --grpc-port=4000]
    healthcheck:
      <<: *health
      test: [CMD, dagster-daemon, liveness-check]

  worker:
    <<: *worker
    command: [python, -m, fingerprint_dag.pipeline.distributed, worker]
    deploy:
      replicas: ${WORKERS:-2}

  # Started by `--profile gpu`. It gets the networks once settings.toml has training_queue = "gpu".
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { <<: *build-arguments, TORCH: cuda }
    command: [python, -m, fingerprint_dag.pipeline.distributed, worker, --queues=gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

volumes:
  home:
  artifacts:
  postgres:
  redis:
