# One image for every service of docker-compose.yml but PostgreSQL and Redis.
FROM python:3.11-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY fingerprint_dag fingerprint_dag
RUN --mount=type=cache,target=/root/.cache/pip pip install --constraint constraints.txt ".[team]"

# A new volume takes its owner from the folder that it is mounted on.
ARG USER_ID=1000
RUN useradd --create-home --uid "$USER_ID" fingerprint \
    && mkdir -p /data/home/landing /data/artifacts \
    && chown -R fingerprint /data
USER fingerprint
WORKDIR /data

ENV FINGERPRINT_HOME=/data/home PYTHONUNBUFFERED=1 MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
CMD ["fingerprint", "--help"]
