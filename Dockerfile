FROM python:3.11.14-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY deploy/install.yaml deploy/
COPY src src
RUN python -m venv /opt/kube-rebalancer
RUN /opt/kube-rebalancer/bin/pip install --no-cache-dir --constraint constraints.txt .
RUN /opt/kube-rebalancer/bin/pip uninstall --yes pip setuptools

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/kube-rebalancer /opt/kube-rebalancer
# Two arenas keep glibc from holding on to a snapshot's memory once for every thread.
ENV PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["/opt/kube-rebalancer/bin/kube-rebalancer"]
CMD ["operator", "--health-addr=:8080"]
