#!/usr/bin/env bash
# The engine that the tests use: a private one for root on Linux, else the user's own.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/engine-api.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/support/private-engine.sh"

usage() {
    note "usage: tests/support/engine.sh start       keep the engine up between runs
       tests/support/engine.sh stop
       tests/support/engine.sh run CMD...  run CMD beside the engine, starting it if need be"
    exit 2
}

find_users_engine() {
    local host=${DOCKER_HOST:-}
    if [ -z "$host" ] && have docker; then
        host=$(docker context inspect --format '{{.Endpoints.docker.Host}}') || true
    fi
    host=${host:-unix:///var/run/docker.sock}
    engine_socket=${host#unix://}
    engine_answers || die "no engine answers on a Unix socket at $host;" \
        "start one, set DOCKER_HOST, or run as root on Linux to get a private one"
}

# provide_base_image NAME: imported first, so that no build makes the engine try a registry.
provide_base_image() {
    local tar=$SANDBOX_TEST_CACHE/trixie.tar
    export SANDBOX_BASE_IMAGE=${SANDBOX_TEST_BASE_IMAGE:-debian:trixie-slim}
    engine_has_image "$SANDBOX_BASE_IMAGE" && return
    [ -z "${SANDBOX_TEST_BASE_IMAGE:-}" ] || die "the engine has no image $SANDBOX_BASE_IMAGE"
    SANDBOX_BASE_IMAGE=$1
    engine_has_image "$SANDBOX_BASE_IMAGE" && return
    if [ ! -f "$tar" ]; then
        have mmdebstrap || die "the tests need a base image: docker pull debian:trixie-slim"
        note "Bootstrapping the base image"
        bootstrap_debian trixie "$tar" 2>"$tar.log" || die "mmdebstrap failed: $(tail "$tar.log")"
    fi
    engine_import "$tar" "$SANDBOX_BASE_IMAGE" || die "the engine did not import $tar"
}

# The CA file is an input of the image's apt layer, so all runs share one.
provide_ca_file() {
    local ca=$SANDBOX_TEST_CACHE/ca
    if [ ! -f "$ca.crt" ]; then
        openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj '/CN=sandbox tests' \
            -addext keyUsage=critical,keyCertSign -keyout "$ca.key" -out "$ca.crt" 2>"$ca.log" ||
            die "openssl failed: $(cat "$ca.log")"
    fi
    export SANDBOX_CA_FILE=$SANDBOX_TEST_CACHE/trusted.pem
    cat "$ca.crt" ${SSL_CERT_FILE:+"$SSL_CERT_FILE"} >"$SANDBOX_CA_FILE.$$"
    mv "$SANDBOX_CA_FILE.$$" "$SANDBOX_CA_FILE"
}

provide() {
    provide_base_image "$1"
    provide_ca_file
    export DOCKER_HOST=unix://$engine_socket
}

# Descriptor 9 serialises starting and stopping; every `run` holds a shared lock on 8.
acquire() {
    flock 9
    private_engine_is_up || start_private_engine
    provide debian:trixie-slim
    flock --shared 8
    flock --unlock 9
}

# The last run to end stops an engine that `start` did not ask to keep.
release() {
    flock 9
    flock --unlock 8
    if [ ! -e "$runtime/kept" ] && flock --nonblock 8; then
        stop_private_engine
    fi
}

with_private_engine() {
    engine_socket=$private_socket
    exec 8>"$SANDBOX_TEST_CACHE/users.lock" 9>"$SANDBOX_TEST_CACHE/engine.lock"
    case $1 in
    start)
        trap release EXIT
        acquire
        touch "$runtime/kept"
        echo "$DOCKER_HOST"
        ;;
    stop)
        flock 9
        stop_private_engine
        ;;
    run)
        trap release EXIT
        acquire
        nsenter --net="$runtime/net" -- "${@:2}" 8>&- 9>&-
        ;;
    esac
}

with_users_engine() {
    [ "$1" != stop ] || return 0
    find_users_engine
    provide localhost/sandbox-tests/debian:trixie-slim
    [ "$1" = start ] || exec "${@:2}"
    echo "$DOCKER_HOST"
}

case ${1:-}:$# in
run:1) usage ;;
start:1 | stop:1 | run:*) ;;
*) usage ;;
esac
PATH=$PATH:/usr/sbin:/sbin
export PYTHONPATH=$root/tests${PYTHONPATH:+:$PYTHONPATH}
if wants_private_engine; then
    with_private_engine "$@"
else
    with_users_engine "$@"
fi
