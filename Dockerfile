# The image of every service of docker-compose.yml but PostgreSQL and Redis.
FROM python:3.11-slim
WORKDIR /source

# What changes least comes first, so that an edit to the code installs nothing but the code again.
ARG TORCH=cpu
ARG TORCH_INDEX
COPY constraints.txt ./
COPY scripts/install_torch.py scripts/
RUN --mount=type=cache,target=/root/.cache/pip python scripts/install_torch.py

# The dependencies, through a package that is still empty.
COPY pyproject.toml ./
RUN --mount=type=cache,target=/root/.cache/pip mkdir fingerprint_dag && touch README.md fingerprint_dag/__init__.py \
    && pip install --constraint constraints.txt ".[team]"

COPY fingerprint_dag fingerprint_dag
RUN pip install --no-deps --force-reinstall .

# A new volume takes its owner from the folder that it is mounted on. The id may be taken already, as 0 is.
ARG USER_ID=1000
RUN useradd --create-home --no-log-init --non-unique --uid "$USER_ID" fingerprint \
    && mkdir -p /data/home/landing /data/artifacts \
    && chown -R fingerprint /data
USER fingerprint
WORKDIR /data

ENV FINGERPRINT_HOME=/data/home PYTHONUNBUFFERED=1 MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
CMD ["fingerprint", "--help"]
