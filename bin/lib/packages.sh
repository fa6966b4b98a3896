# shellcheck shell=bash
# Finding out what is missing, and getting it from apt, dnf or Homebrew.

# Tables of needs have a row for each: what to look for, then its package for apt, dnf and
# Homebrew, with "-" for none. On macOS, Apple's command line tools bring the compiler and make.
# shellcheck disable=SC2034 # for the scripts that source this
BUILD_NEEDS='
program:cc          gcc                   gcc                 -
header:stdio.h      libc6-dev             glibc-devel         -
program:make        make                  make                -
program:pkg-config  pkg-config            pkgconf-pkg-config  pkgconf
library:libcurl     libcurl4-openssl-dev  libcurl-devel       curl
library:jansson     libjansson-dev        jansson-devel       jansson
library:libsodium   libsodium-dev         libsodium-devel     libsodium
library:libgit2     libgit2-dev           libgit2-devel       libgit2
library:libarchive  libarchive-dev        libarchive-devel    libarchive
library:libnghttp2  libnghttp2-dev        libnghttp2-devel    libnghttp2
library:libfyaml    libfyaml-dev          libfyaml-devel      libfyaml
header:wslay/wslay.h libwslay-dev         wslay-devel         wslay
'

package_manager() {
    local manager
    for manager in apt-get dnf brew; do
        have "$manager" && echo "$manager" && return
    done
    echo none
}

# Homebrew keeps a library that macOS also has out of pkg-config's sight.
has_library() {
    pkg-config --exists "$1" 2>/dev/null ||
        { have brew && [ -d "$(brew --prefix)/opt/$1/lib/pkgconfig" ]; }
}

is_present() {
    local name=${1#*:}
    case $1 in
    program:*) PATH=$PATH:/usr/sbin:/sbin have "$name" ;;
    header:*) echo "#include <$name>" | cc -E - >/dev/null 2>&1 ;;
    library:*) has_library "$name" ;;
    module:*) "${python:?}" -c "import $name" 2>/dev/null ;;
    file:*) [ -e "$name" ] ;;
    esac
}

# missing_packages TABLE: prints the packages to install, or fails if one is not to be had.
missing_packages() {
    local manager need apt dnf brew package
    manager=$(package_manager)
    while read -r need apt dnf brew; do
        if [ -z "$need" ] || is_present "$need"; then
            continue
        fi
        case $manager in
        apt-get) package=$apt ;;
        dnf) package=$dnf ;;
        brew) package=$brew ;;
        *) package=- ;;
        esac
        [ "$package" != - ] || die "install the ${need%%:*} ${need#*:}, then run this again"
        printf '%s ' "$package"
    done <<<"$1"
}

install_packages() {
    case $(package_manager) in
    apt-get)
        # One broken source of the user's must not stop us: the install decides.
        as_root apt-get -q update || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 \
            install -y --no-install-recommends "$@"
        ;;
    dnf) as_root dnf install -y "$@" ;;
    brew) brew install "$@" ;;
    esac </dev/null >&2
}
