# From the repository's root:
#   docker build -f docker/Dockerfile --target broker -t shoal .
#   docker build -f docker/Dockerfile --target agent -t shoal-agent .
ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS package
WORKDIR /source
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build package
COPY . .
RUN make deb

FROM $BASE AS broker
COPY --from=package /source/build/shoal_*.deb /tmp/
# The user is the same in every release, as it owns the volume. curl is for the health check.
RUN groupadd --system --gid 746 shoal \
    && useradd --system --uid 746 --gid shoal --home-dir /var/lib/shoal shoal \
    && install -d -m 700 -o shoal -g shoal /var/lib/shoal \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/shoal_*.deb curl tini \
    && rm -rf /tmp/shoal_*.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
ENV SHOAL_DATA_DIR=/var/lib/shoal SHOAL_LISTEN=0.0.0.0:7462 SHOAL_LOG_FORMAT=json
USER 746:746
VOLUME /var/lib/shoal
EXPOSE 7462
HEALTHCHECK --interval=10s --start-period=5m CMD ["curl", "-fsS", "http://127.0.0.1:7462/ready"]
# A sandbox's monitor detaches, so process 1 has to reap it.
ENTRYPOINT ["tini", "--"]
CMD ["shoal", "serve"]

FROM $BASE AS agent
ARG CLAUDE_CODE=2.1.358
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ca-certificates curl git nodejs npm procps python3 python3-pip python3-venv \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
RUN npm install --global --no-audit --no-fund "@anthropic-ai/claude-code@$CLAUDE_CODE" \
    && npm cache clean --force \
    && useradd --create-home --uid 1000 --shell /bin/bash agent \
    && install -d -o agent -g agent /workspace
COPY --from=package /source/build/bin/shoal-agent /usr/local/bin/
USER agent
WORKDIR /workspace
CMD ["bash"]
