#!/usr/bin/env bash
# From a fresh clone to a shell in the sandbox. Each stage does only what is not yet done.
set -euo pipefail

root=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
. "$root/bin/lib/common.sh"
. "$root/bin/lib/packages.sh"
. "$root/bin/lib/engine-api.sh"
. "$root/bin/lib/base-image.sh"
. "$root/bin/lib/system-engine.sh"

sandbox=$root/bin/sandbox.sh
USAGE='usage: bin/setup-from-scratch.sh [--rebuild] [--verify-creds] [--yes]
  --rebuild       build the image afresh, even if it is current
  --verify-creds  check with a real request that the coding agents can work inside
  --yes           do not ask before installing packages or starting the engine'
SCRIPT_NEEDS='
program:curl  curl  curl  curl
program:jq    jq    jq    jq
'

stage() {
    note ""
    note "[$1/6] $2"
}

confirm() {
    local answer
    if [ -n "$yes" ] || [ ! -t 0 ]; then
        note "$1."
        return
    fi
    read -r -p "$1? [Y/n] " answer || answer=n
    case $answer in
    '' | [Yy]*) ;;
    *) die "stopped as you asked; run this again to go on" ;;
    esac
}

provide() {
    local missing
    missing=$(missing_packages "$1")
    [ -n "$missing" ] || return 0
    confirm "Install ${missing}with $(package_manager)"
    # shellcheck disable=SC2086 # a list of words
    install_packages $missing || die "could not install $missing"
}

# The tool knows the settings and how to find the engine, so its doctor is asked, not imitated.
examine() {
    report=$("$sandbox" doctor --json 2>/dev/null) || true
}

reported() {
    jq -r "$1 // empty" <<<"$report"
}

status_of() {
    reported ".checks[] | select(.name == \"$1\") | .status"
}

is_usable() {
    case $(status_of "$1") in ok | warn) ;; *) return 1 ;; esac
}

give_up() {
    "$sandbox" doctor >&2 || true
    die "$1"
}

join_docker_group() {
    local user
    user=$(id -un)
    case " $(id -Gn) " in *" docker "*) return ;; esac
    confirm "Add $user to the group docker, whose members can become root"
    as_root usermod -aG docker "$user"
    note "Your other shells can use the engine after you log in again. Starting over as a member."
    with_new_groups "$root/bin/setup-from-scratch.sh" \
        ${yes:+--yes} ${rebuild:+--rebuild} ${verify:+--verify-creds}
    exit
}

provide_engine() {
    [ "$(uname -s)" = Linux ] ||
        give_up "no engine answers; start OrbStack, Docker Desktop or Colima, then run this again"
    case ${DOCKER_HOST:-} in
    '' | "unix://$SYSTEM_SOCKET" | unix:///run/docker.sock) ;;
    *) give_up "the engine that DOCKER_HOST names does not answer; start it, or unset that" ;;
    esac
    if [ ! -S "$SYSTEM_SOCKET" ] || ! system_engine_answers; then
        provide "$SYSTEM_ENGINE_NEEDS"
        confirm "Start the Docker engine"
        start_system_engine
    fi
    [ -w "$SYSTEM_SOCKET" ] || join_docker_group
    examine
    is_usable engine || give_up "Docker runs at $SYSTEM_SOCKET, but sandbox cannot use it"
}

bootstrap_base_image() (
    if ! suite=$(debian_suite "$1") || ! have apt-get; then
        die "cannot pull $1; load it into the engine, or name another in SANDBOX_BASE_IMAGE"
    fi
    note "It cannot be pulled, so it is made from Debian's packages."
    provide "$BOOTSTRAP_NEEDS"
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    bootstrap_debian "$suite" "$folder/base.tar" || die "could not bootstrap Debian $suite"
    engine_import "$folder/base.tar" "$1" || die "the engine did not import $1"
)

# An engine that is not on a Unix socket is left to pull during the build.
provide_base_image() {
    local base engine
    base=$(reported "$1")
    engine=$(reported .layout.engine)
    case $engine in unix://*) engine_socket=${engine#unix://} ;; *) return ;; esac
    note "Pulling the base image $base"
    engine_pull "$base" || bootstrap_base_image "$base"
}

provide_image() {
    if [ -z "$rebuild" ] && [ "$(status_of image)" = ok ]; then
        note "The image is current."
        return
    fi
    [ "$(status_of base-image)" = ok ] || provide_base_image .layout.base_image
    [ "$(status_of builder-image)" != warn ] || provide_base_image .layout.builder_image
    "$sandbox" rebuild ${rebuild:+--no-cache}
}

yes='' rebuild='' verify=''
for argument; do
    case $argument in
    --rebuild) rebuild=1 ;;
    --verify-creds) verify=1 ;;
    --yes | -y) yes=1 ;;
    --help | -h) echo "$USAGE" && exit ;;
    *) note "$USAGE" && exit 2 ;;
    esac
done

stage 1 "Installing what is missing"
if [ "$(uname -s)" = Darwin ] && ! xcode-select -p >/dev/null 2>&1; then
    die "install Apple's command line tools first: xcode-select --install"
fi
provide "$BUILD_NEEDS$SCRIPT_NEEDS"

stage 2 "Building sandbox"
"$sandbox" --version >&2
examine
is_usable settings || give_up "correct the settings, then run this again"

stage 3 "Finding a container engine"
is_usable engine || provide_engine
note "Using $(reported .layout.engine)"

stage 4 "Building the image"
provide_image

stage 5 "Checking the set-up"
"$sandbox" doctor || die "fix what doctor names, then run this again"

stage 6 "Starting the sandbox"
if [ -n "$verify" ]; then
    "$sandbox" verify-llm-auth || die "fix what is named above, then run this again"
fi
if [ -t 0 ] && [ -t 1 ]; then
    exec "$sandbox" up
fi
"$sandbox" up --no-attach
note "The sandbox is up. For a shell in it: $sandbox up"
