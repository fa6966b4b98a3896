# shellcheck shell=bash disable=SC2034 # for tests/run.sh
# What each stage of tests/run.sh needs, in the form of BUILD_NEEDS in bin/lib/packages.sh.

# The gate is built on the host only to be tested, and only on Linux. Debian 12 has no libllhttp-dev.
GATE_NEEDS='
library:openssl       libssl-dev            openssl-devel         -
library:libevent_core libevent-dev          libevent-devel        -
library:zlib          zlib1g-dev            zlib-devel            -
'
if [ "$(uname -s)" != Linux ] || [ -n "${HOST_ONLY:-}" ]; then
    GATE_NEEDS=
elif grep -qsE '=(bookworm|noble)$' /etc/os-release; then
    GATE_NEEDS+='file:/usr/share/llhttp/llhttp.c node-llhttp - -'
else
    GATE_NEEDS+='header:llhttp.h libllhttp-dev llhttp-devel -'
fi

STATIC_NEEDS='
program:clang-format  clang-format          clang-tools-extra     clang-format
program:clang-tidy    clang-tidy            clang-tools-extra     -
program:shellcheck    shellcheck            ShellCheck            shellcheck
program:readelf       binutils              binutils              -
module:flake8         flake8                python3-flake8        -
library:cmocka        libcmocka-dev         libcmocka-devel       cmocka
'

UNIT_NEEDS='
library:cmocka        libcmocka-dev         libcmocka-devel       cmocka
'

ENGINE_NEEDS='
program:curl          curl                  curl                  curl
program:openssl       openssl               openssl               openssl
module:http.server    python3               python3               python
'

PRIVATE_ENGINE_NEEDS='
program:dockerd       docker.io             moby-engine           -
program:iptables      iptables              iptables-nft          -
program:ip            iproute2              iproute               -
program:slirp4netns   slirp4netns           slirp4netns           -
program:docker        docker.io             docker-cli            -
program:ssh           openssh-client        openssh-clients       -
program:sshd          openssh-server        openssh-server        -
'

FUNCTIONAL_NEEDS='
module:pytest         python3-pytest        python3-pytest        -
module:xdist          python3-pytest-xdist  python3-pytest-xdist  -
program:git           git                   git                   git
program:gh            gh                    gh                    gh
program:jq            jq                    jq                    jq
program:ps            procps                procps-ng             -
program:man           man-db                man-db                -
program:ssh           openssh-client        openssh-clients       -
program:rsync         rsync                 rsync                 rsync
program:zsh           zsh                   zsh                   zsh
program:fish          fish                  fish                  fish
library:fuse3         libfuse3-dev          fuse3-devel           -
program:fusermount3   fuse3                 fuse3                 -
'

EDITORS_NEEDS='
program:docker        docker.io             docker-cli            -
program:npm           npm                   nodejs-npm            -
program:unshare       util-linux            util-linux            -
'

BENCH_NEEDS='
program:docker        docker.io             docker-cli            docker
program:time          time                  time                  gnu-time
program:npm           npm                   nodejs-npm            node
'
