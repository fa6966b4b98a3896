#!/bin/sh
# dist.sh VERSION TARBALL URL: packs the last commit, and writes its Homebrew formula beside it.
set -eu
version=$1 tarball=$2 url=$3
formula=${tarball%/*}/sandbox.rb

if [ ! -e .git ]; then
    echo "make dist packs a commit, so it needs a git checkout" >&2
    exit 1
fi
git diff --quiet HEAD || echo "Changes that are not committed are left out" >&2
mkdir -p "${tarball%/*}"
git archive --format=tar.gz --prefix="sandbox-$version/" -o "$tarball" HEAD

sum=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$tarball")
# What would end Ruby's string or sed's replacement.
url=$(printf %s "$url" | sed 's/ /%20/g; s/"/%22/g; s/#/%23/g; s/|/%7C/g; s/\\/%5C/g; s/&/\\&/g')
sed "s|@URL@|$url|; s|@SHA256@|${sum%% *}|" packaging/sandbox.rb.in >"$formula"
printf '%s\n' "$tarball" "$formula"
