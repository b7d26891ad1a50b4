# The runner. Build it from the repository's top: docker build -f deploy/Dockerfile -t perdure-runner .
# docs/deploy-runner.md says how to run it.
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/perdure ./cmd/perdure

FROM debian:trixie-slim
# Commands can use what is installed here, so add your projects' toolchains.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash ca-certificates curl git make python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home perdure \
    && install -d -o perdure -g perdure -m 700 /data
COPY --from=build /out/perdure /usr/local/bin/perdure
USER 10001:10001
ENV PERDURE_HOME=/data/home
VOLUME /data
EXPOSE 8701
# Tini collects the processes that commands leave behind. Plain HTTP is for the container's own
# network: publish the port on loopback only, or behind TLS.
ENTRYPOINT ["tini", "--", "perdure", "runner", "--listen", "0.0.0.0:8701", "--plain-http", "--root", "/data/workspaces"]
