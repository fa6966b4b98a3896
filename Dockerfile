# The user's tools. image/helpers/Dockerfile then adds our programs.
# Only what the classic builder accepts: the Engine API offers no other without a side channel.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# The host tool adds the certificates of SANDBOX_CA_FILE and SSL_CERT_FILE here, as extra.crt.
COPY image/trust/ /usr/local/share/ca-certificates/sandbox/
COPY image/install-packages /usr/local/lib/sandbox/
RUN sh /usr/local/lib/sandbox/install-packages ca-certificates build-essential pkg-config

RUN sh /usr/local/lib/sandbox/install-packages \
    git git-lfs sudo curl wget openssh-client rsync iproute2 jq ripgrep less procps file time \
    nano vim-tiny tmux ncurses-term man-db bash-completion zsh fish zip unzip xz-utils \
    locales tzdata cmake meson python3 python-is-python3 python3-pip python3-venv python3-dev

# All of them would take 236 MB. PID 1 compiles any other when a command first names it.
COPY image/add-locale /usr/local/lib/sandbox/
RUN for name in en_US en_GB en_CA en_AU de_DE fr_FR es_ES pt_BR zh_CN ja_JP; do \
    sh /usr/local/lib/sandbox/add-locale $name.UTF-8; done

COPY image/install-sshd /usr/src/sandbox/
RUN sh /usr/src/sandbox/install-sshd

# One source for most tools means one host for the gate to allow. image/install-tool has the others.
ENV MISE_BACKENDS_NODE=conda:nodejs MISE_BACKENDS_PYTHON=conda:python MISE_BACKENDS_GO=conda:go \
    MISE_BACKENDS_RUST=conda:rust MISE_BACKENDS_JAVA=conda:openjdk MISE_BACKENDS_RUBY=conda:ruby \
    MISE_BACKENDS_DENO=conda:deno MISE_BACKENDS_BUN=conda:bun MISE_BACKENDS_ZIG=conda:zig \
    MISE_BACKENDS_UV=conda:uv MISE_BACKENDS_GH=conda:gh MISE_BACKENDS_GIT=conda:git \
    MISE_BACKENDS_NPM=npm:npm MISE_BACKENDS_PNPM=npm:pnpm MISE_BACKENDS_YARN=npm:@yarnpkg/cli-dist
COPY image/mise.toml /etc/mise/config.toml
COPY image/install-tool /usr/local/lib/sandbox/
COPY image/install-tools /usr/src/sandbox/
RUN sh /usr/src/sandbox/install-tools
ARG TOOLS=
RUN set -f; [ -z "${TOOLS}" ] || sh /usr/src/sandbox/install-tools ${TOOLS}

COPY image/package_hosts.py /usr/src/sandbox/
ARG PACKAGES=
RUN set -f; sh /usr/local/lib/sandbox/install-packages ${PACKAGES} \
    && /usr/bin/python3 /usr/src/sandbox/package_hosts.py >/etc/sandbox/package-hosts \
    && rm -rf /tmp/node-compile-cache

# What the user installs later goes to the toolchains volume.
ENV PATH=/workspace/home/.cache/toolchains/npm/bin:/workspace/home/.cache/toolchains/cargo/bin:/workspace/home/.cache/toolchains/pnpm/bin:/workspace/home/.cache/toolchains/pnpm:/workspace/home/.yarn/bin:/workspace/home/.cache/toolchains/mise/shims:${PATH} \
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
    PIP_BREAK_SYSTEM_PACKAGES=1
