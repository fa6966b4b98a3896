#!/usr/bin/env bash
# own-engine.sh TERM|KILL: ends the dockerd of the soak's own engine, and starts it again.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/engine-api.sh"
. "$root/tests/support/private-engine.sh"

[[ $SANDBOX_TEST_CACHE == *-soak ]] || die "$SANDBOX_TEST_CACHE is not the soak's own engine"
PATH=$PATH:/usr/sbin:/sbin
engine_socket=$private_socket
is_running dockerd || die "its dockerd is not running"
kill "-$1" "$(cat "$runtime/dockerd.pid")"
wait_until 90 has_ended dockerd || die "its dockerd did not end"
wait_until 90 has_ended exec/containerd/containerd || die "its containerd did not end"
rm -f "$runtime/docker.lock" "$runtime/exec/containerd/containerd.pid"
start_dockerd
