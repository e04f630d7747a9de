# Build from the repository's root: docker build -f deploy/Dockerfile -t probewatch:0.3.0 .
FROM python:3.11-slim-trixie AS build
# faust-streaming has wheels for amd64 alone, so elsewhere its C extensions are compiled here.
RUN [ "$(uname -m)" = x86_64 ] || { apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev; }
COPY pyproject.toml constraints.txt README.md /source/
COPY services /source/services
COPY topics /source/topics
RUN python -m venv /opt/probewatch \
 && /opt/probewatch/bin/pip install --no-cache-dir --no-compile --constraint /source/constraints.txt '/source[msk]' \
 && /opt/probewatch/bin/pip uninstall --yes pip setuptools
# `kubernetes` only reads a kubeconfig here, and botocore only gets credentials. Their models of every other API are
# large, and are left out. The rest is compiled now, since a pod's file system is read-only.
RUN cd /opt/probewatch/lib/python3.11/site-packages \
 && rm -r kubernetes/aio \
 && find kubernetes/client/api kubernetes/client/models -type f ! -name __init__.py -delete \
 && find botocore/data -mindepth 1 -maxdepth 1 -type d ! -name sts ! -name 'sso*' ! -name signin -exec rm -r {} + \
 && python -m compileall -q -x '^\./kubernetes/' .

FROM python:3.11-slim-trixie
# journalctl reads the kubelet's log. It must be at least as new as the journald that wrote it.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends systemd \
 && rm -rf /var/lib/apt/lists/* \
 && install --directory --owner=65532 --group=65532 /var/lib/probewatch
COPY --from=build /opt/probewatch /opt/probewatch
ENV PATH=/opt/probewatch/bin:$PATH PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=2
# The base image has no bytecode. This compiles what a service imports of the standard library, so that it starts sooner.
RUN python -c 'import probewatch.cli.main, probewatch.cli.commands.services, probewatch.agent.service, probewatch.compactor.service, probewatch.doctor.examination'
USER 65532:65532
ENTRYPOINT ["probewatch"]
