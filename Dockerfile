# Only what the classic builder accepts: the Engine API offers no other without a side channel.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# The host tool adds the certificates of SANDBOX_CA_FILE and SSL_CERT_FILE here, as extra.crt.
COPY image/trust/ /usr/local/share/ca-certificates/sandbox/
COPY image/install-packages /usr/local/lib/sandbox/
RUN sh /usr/local/lib/sandbox/install-packages \
    ca-certificates git sudo curl wget openssh-client rsync iproute2 jq ripgrep less procps file \
    nano vim-tiny tmux ncurses-term man-db bash-completion zip unzip xz-utils \
    build-essential cmake pkg-config python3 python-is-python3 python3-pip python3-venv python3-dev \
    libjansson-dev libsodium-dev libssl-dev libevent-dev

COPY image/gate/install-llhttp /usr/src/sandbox/
RUN sh /usr/src/sandbox/install-llhttp

# Node, Python and mise each have CAs of their own built in.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt
COPY image/install-tools /usr/src/sandbox/
RUN sh /usr/src/sandbox/install-tools

ARG PACKAGES=
RUN set -f; sh /usr/local/lib/sandbox/install-packages ${PACKAGES}

COPY image/divert-git /usr/src/sandbox/
RUN sh /usr/src/sandbox/divert-git

COPY image/gate/ /usr/src/sandbox/
RUN mkdir -p /etc/sandbox && mkdir -m 1777 /var/lib/sandbox-gate \
    && python3 /usr/src/sandbox/package_hosts.py >/etc/sandbox/package-hosts

# Our programs are compiled here, so that no host needs a cross compiler.
COPY Makefile /usr/src/sandbox/
COPY lib/ /usr/src/sandbox/lib/
COPY gate/ /usr/src/sandbox/gate/
RUN sh /usr/src/sandbox/install-gate

# The entrypoint is set-uid because the container's configured user is the host's, for `docker exec`,
# while PID 1 must be able to end root's processes. It knows a run's processes by their `ulimit -m`,
# which sudo's pam_limits resets on Debian 12 and Ubuntu.
COPY entrypoint/ /usr/src/sandbox/entrypoint/
COPY image/root/ /
RUN make -s -C /usr/src/sandbox -j"$(nproc)" entrypoint CFLAGS=-O2 \
    && install -s -m 4755 /usr/src/sandbox/build/sandbox-entrypoint /usr/local/bin/ \
    && install -s /usr/src/sandbox/build/sandbox-block /usr/local/bin/ \
    && install -s -m 0644 /usr/src/sandbox/build/rmdir.so /usr/libexec/sandbox/ \
    && for place in /usr/bin/git /usr/lib/git-core/git /usr/bin/gh /usr/local/bin/rm /usr/local/bin/mv; do \
        ln /usr/local/bin/sandbox-block "$place" || exit; done \
    && rm -r /usr/src/sandbox \
    && chmod 0440 /etc/sudoers.d/sandbox \
    && sed -i /pam_limits/d /etc/pam.d/sudo* \
    && chmod 0755 /usr/local/lib/sandbox/* \
    && echo '. /etc/sandbox/bashrc' >>/etc/bash.bashrc \
    && git config --system include.path /etc/sandbox/gitconfig \
    && mkdir -p /workspace/oss /workspace/home /workspace/inbox

# GIT_CONFIG_* ranks above a repository's own configuration, which may hold a work address.
ENV HOME=/workspace/home \
    PATH=/workspace/home/bin:/workspace/home/.local/bin:/workspace/home/.cache/toolchains/npm/bin:/workspace/home/.cache/toolchains/cargo/bin:/workspace/home/.cache/toolchains/pnpm/bin:/workspace/home/.cache/toolchains/pnpm:/workspace/home/.yarn/bin:/workspace/home/.cache/toolchains/mise/shims:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    NVM_DIR=/workspace/home/.cache/toolchains/nvm \
    RUSTUP_HOME=/workspace/home/.cache/toolchains/rustup \
    CARGO_HOME=/workspace/home/.cache/toolchains/cargo \
    NPM_CONFIG_CACHE=/workspace/home/.cache/toolchains/npm-cache \
    PNPM_HOME=/workspace/home/.cache/toolchains/pnpm \
    PNPM_CONFIG_STORE_DIR=/workspace/home/.cache/toolchains/pnpm/store \
    YARN_GLOBAL_FOLDER=/workspace/home/.cache/toolchains/yarn \
    COREPACK_HOME=/workspace/home/.cache/toolchains/corepack \
    MISE_DATA_DIR=/workspace/home/.cache/toolchains/mise \
    MISE_DISABLE_UPDATE_WARNING=1 \
    npm_package_config_node_gyp_devdir=/usr/local/share/node-gyp \
    PIP_CACHE_DIR=/workspace/home/.cache/toolchains/pip \
    PIP_BREAK_SYSTEM_PACKAGES=1 \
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
