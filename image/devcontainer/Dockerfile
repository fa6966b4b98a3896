# The last steps for a repository's own image, after image/helpers.
ARG BUILDER
ARG BASE_IMAGE
FROM ${BUILDER} AS builder
FROM ${BASE_IMAGE}

ARG ACCOUNT
ARG ACCOUNT_ID
COPY image/devcontainer/install /usr/src/sandbox/
RUN ["/bin/sh", "/usr/src/sandbox/install"]

# Each RUN was the image's own shell, which could have replaced PID 1.
COPY --from=builder /out/set-uid/ /usr/local/bin/
ENV GH_CONFIG_DIR=/workspace/home/.config/gh CODEX_HOME=/workspace/home/.codex
HEALTHCHECK NONE
STOPSIGNAL SIGTERM
