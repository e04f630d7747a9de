# Build from the repository's root: docker build -f deploy/Dockerfile -t probewatch:0.1.0 .
FROM python:3.11-slim-trixie AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY services /source/services
COPY topics /source/topics
RUN python -m venv /opt/probewatch \
 && /opt/probewatch/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-trixie
# journalctl reads the kubelet's log. It must be at least as new as the journald that wrote it.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends systemd \
 && rm -rf /var/lib/apt/lists/* \
 && install --directory --owner=65532 --group=65532 /var/lib/probewatch
COPY --from=build /opt/probewatch /opt/probewatch
ENV PATH=/opt/probewatch/bin:$PATH PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["probewatch"]
