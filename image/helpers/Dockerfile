# Makes a sandbox's image of any Debian, Ubuntu or Alpine image. It compiles and fetches nothing.
ARG BUILDER
ARG BASE_IMAGE
FROM ${BUILDER} AS builder
FROM ${BASE_IMAGE}

USER 0:0
COPY --from=builder /out/helpers/ /
COPY image/root/ /
COPY image/helpers/install image/trust/ /usr/src/sandbox/
RUN ["/bin/sh", "/usr/src/sandbox/install"]

# Many tools have CAs of their own built in, hence the many variables for one file.
# GIT_CONFIG_* ranks above a repository's own configuration, which may hold a work address.
ENV HOME=/workspace/home \
    PATH=/workspace/home/bin:/workspace/home/.local/bin:/usr/local/lib/sandbox/shims:${PATH} \
    LANG=${LANG:-C.UTF-8} \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    CARGO_HTTP_CAINFO=/etc/ssl/certs/ca-certificates.crt \
    DENO_TLS_CA_STORE=system \
    GH_NO_UPDATE_NOTIFIER=1 \
    GH_TELEMETRY=false \
    CLAUDE_CONFIG_DIR=/workspace/home/.claude \
    IS_SANDBOX=1 \
    CLAUDE_CODE_SANDBOXED=1 \
    GEMINI_CLI_TRUST_WORKSPACE=true \
    GIT_CONFIG_COUNT=1 \
    GIT_CONFIG_KEY_0=include.path \
    GIT_CONFIG_VALUE_0=/etc/sandbox/gitconfig \
    GIT_CONFIG_PARAMETERS="'include.path=/etc/sandbox/credential.gitconfig'"
WORKDIR /workspace/oss
ENTRYPOINT ["/usr/local/bin/sandbox-entrypoint"]
CMD ["bash", "-l"]
