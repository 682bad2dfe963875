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
ENV PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["/opt/kube-rebalancer/bin/kube-rebalancer"]
CMD ["operator", "--health-addr=:8080"]
