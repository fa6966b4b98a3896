#!/bin/sh
# Runs build/sandbox, building it first if it is missing or older than its sources.
set -eu

self=$0
case $self in /*) ;; *) self=$PWD/$self ;; esac
while [ -L "$self" ]; do
    target=$(readlink "$self")
    case $target in
    /*) self=$target ;;
    *) self=${self%/*}/$target ;;
    esac
done
root=$(cd -P "${self%/*}/.." && pwd)
program=$root/build/sandbox

# Asking make would take many times as long as a warm command. A folder shows a removed file.
is_current() {
    [ -x "$program" ] && [ -z "$(cd "$root" && find Makefile Dockerfile mounts.env \
        bin/lib/embed.sh entrypoint gate image lib src -newer "$program")" ]
}

# Locks descriptor 9 until it is closed. macOS has perl, but no flock.
lock() {
    if command -v flock >/dev/null; then
        flock 9
    else
        perl -e 'open(my $file, ">&=", 9) or die $!; flock($file, 2) or die $!'
    fi
}

build() (
    mkdir -p "$root/build" && exec 9>"$root/build/lock" && lock || exit
    is_current && exit
    echo "Building $program"
    # make leaves the program alone when only a folder's time has changed.
    MAKEFLAGS='' make -s --no-print-directory -C "$root" -j"$(getconf _NPROCESSORS_ONLN)" \
        BUILD=build 9>&- && touch -c "$program"
)

if ! is_current && ! build </dev/null >&2; then
    echo "sandbox: the build failed; $root/bin/setup-from-scratch.sh installs what it needs" >&2
    exit 125
fi
exec "$program" "$@"
