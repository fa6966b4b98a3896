#!/usr/bin/env bash
# beside.sh NAME CMD...: runs CMD in a copy of this checkout, beside the engine of that set-up.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/engine-api.sh"
. "$root/bin/lib/base-image.sh"
. "$root/tests/support/cache.sh"
. "$root/tests/support/private-engine.sh"
. "$root/tests/engines/trees.sh"
PATH=$PATH:/usr/sbin:/sbin

[ $# -ge 2 ] || die "usage: tests/engines/beside.sh NAME CMD..."
read -r name store suite start user base paths < <(awk -v name="$1" '$1 == name' \
    "$root/tests/engines/setups") || die "tests/engines/setups has no $1"
wants_private_engine || die "the engines need root on Linux, for their network namespaces"
# What the tests mount must reach the engine's mount namespace, and need not reach the machine's.
if [ "${SANDBOX_TEST_UNSHARED:-}" != $$ ]; then
    SANDBOX_TEST_UNSHARED=$$ exec unshare --mount --propagation slave "$0" "$@"
fi
mount --make-rshared /
shift

namespace=${SANDBOX_TEST_CACHE##*/}-$store
runtime=/run/$namespace
network=$runtime/net
engine_socket=$runtime/own/engine.sock
data=$SANDBOX_TEST_CACHE/engines/$store
home=$SANDBOX_TEST_CACHE/setups/$name
. "$root/tests/engines/daemons.sh"

provide_engines() {
    case $suite in
    bookworm) provide_tree engines-bookworm bookworm docker.io iptables mount ;;
    *)
        provide_tree "engines-$suite" "$suite" docker.io podman runc iptables nftables iproute2 \
            rootlesskit uidmap netavark aardvark-dns catatonit procps mount
        ;;
    esac
}

# Debian 12 lies between Ubuntu 22.04 and 24.04. This adds the user that the latter's image has.
make_like_ubuntu() {
    local folder=$1.root
    rm -rf --one-file-system "$folder"
    mkdir "$folder"
    bootstrap_debian bookworm "$1.plain" &&
        tar -C "$folder" --numeric-owner -xf "$1.plain" &&
        useradd --root "$folder" --uid 1000 --user-group --create-home --shell /bin/bash \
            --comment Ubuntu --groups adm,dialout,cdrom,floppy,sudo,audio,dip,video,plugdev ubuntu &&
        tar -C "$folder" --numeric-owner -cf "$1.plain" . &&
        mv "$1.plain" "$1" && rm -r --one-file-system "$folder"
}

provide_base() {
    local tar=$SANDBOX_TEST_CACHE/$base.tar make=(bootstrap_debian "$base")
    export SANDBOX_TEST_BASE_IMAGE=localhost/sandbox-tests/$base:1
    engine_has_image "$SANDBOX_TEST_BASE_IMAGE" && return
    [ "$base" != like-ubuntu ] || make=(make_like_ubuntu)
    [ -f "$tar" ] || "${make[@]}" "$tar" 2>"$tar.log" || die "no base image: $(tail "$tar.log")"
    engine_import "$tar" "$SANDBOX_TEST_BASE_IMAGE" || die "the engine did not import $tar"
}

# The user may not be able to read this checkout, and the binary may be of another build.
copy_checkout() {
    local build=build flags=
    [ "$paths" = native ] || build=build/portable flags=-DPLATFORM_PORTABLE
    make -s -C "$root" -j"$(cores)" BUILD=$build CPPFLAGS=$flags
    mkdir -p "$home/checkout" "$home/cache"
    find "$home/checkout" -mindepth 1 -maxdepth 1 ! -name .pytest_cache -exec rm -r {} +
    tar -C "$root" --exclude=./build --exclude=./.git --exclude=./.pytest_cache -c . |
        tar -C "$home/checkout" -x
    install -D "$root/$build/sandbox" "$home/checkout/build/sandbox"
    # Set-ups that share an engine share the image's layers only if they share the CA.
    cp "$data.ca"/ca.* "$home/cache" 2>/dev/null || true
    [ "$user" = root ] || chown -R "$USER_ID:$USER_ID" "$home"
}

finish() {
    mkdir -p "$data.ca"
    cp -n "$home/cache"/ca.* "$data.ca" 2>/dev/null || true
    stop_engine
}

mkdir -p "$data" "$runtime/own"
exec 9>"$data.lock"
flock 9
provide_engines
copy_checkout
trap finish EXIT
stop_engine
start_network
"start_$start"
provide_base
note "$name: $(engine_call /version | jq -r '"\(.Components[0].Name) \(.Version), API \(.ApiVersion)"')"

become=()
[ "$user" = root ] || become=("${AS_USER[@]}")
cd "$home/checkout"
HOME=$home SANDBOX_TEST_CACHE=$home/cache SANDBOX_TEST_ENGINE=user SANDBOX_TEST_PATHS=$paths \
    DOCKER_HOST=unix://$engine_socket \
    nsenter --net="$network" "${become[@]}" tests/support/engine.sh run "$@" 9>&-
