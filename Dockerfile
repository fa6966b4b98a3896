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
    git sudo curl wget openssh-client rsync iproute2 jq ripgrep less procps file \
    nano vim-tiny tmux ncurses-term man-db bash-completion zip unzip xz-utils \
    cmake python3 python-is-python3 python3-pip python3-venv python3-dev

COPY image/install-tools /usr/src/sandbox/
RUN sh /usr/src/sandbox/install-tools

COPY image/package_hosts.py /usr/src/sandbox/
ARG PACKAGES=
RUN set -f; sh /usr/local/lib/sandbox/install-packages ${PACKAGES} \
    && mkdir -p /etc/sandbox && python3 /usr/src/sandbox/package_hosts.py >/etc/sandbox/package-hosts \
    && rm -rf /tmp/node-compile-cache
