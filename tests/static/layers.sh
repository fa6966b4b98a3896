#!/usr/bin/env bash
# Holds each #include against the table of folders in docs/dev/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

page=docs/dev/architecture.md
# The table comes first. A row is a folder and those that it may use; `lib` stands for all in there.
# A file belongs to the deepest folder that has a row, and is included without `lib/` or `src/`.
find lib src entrypoint gate -name '*.[ch]' -exec grep -HnE '^ *# *include *"|^#pragma once' {} + |
    awk -v page="$page" '
    function complain(text) { print text >"/dev/stderr"; status = 1 }
    function short(path) { sub(/^(lib|src)\//, "", path); return path }
    function row_of(path) {
        while (sub(/\/[^\/]*$/, "", path))
            if (path in folder)
                return path
        return ""
    }
    FILENAME == page {
        if (split($0, cell, "|") != 5 || cell[2] !~ /^ `((lib|src)\/[a-z\/]+|entrypoint|gate)` $/)
            next
        gsub(/[` ]/, "", cell[2])
        name = short(cell[2])
        for (i = split(cell[4], uses, /[ ,]+/); i > 0; i--) {
            if (uses[i] == "lib") {
                for (used in folder)
                    if (folder[used] ~ /^lib\//)
                        allowed[name, used]
            } else if (uses[i] in folder) {
                allowed[name, uses[i]]
            } else if (uses[i] != "") {
                complain(page ": " cell[2] " uses " uses[i] ", which is not above it")
            }
        }
        folder[name] = cell[2]
        allowed[name, name]
        next
    }
    {
        split($0, place, ":")
        own = row_of(short(place[1]))
        seen[own]
        if (own == "" || index(place[1], folder[own] "/") != 1)
            complain(page ": the folder of " place[1] " has no row")
        else if (split($0, part, "\"") > 1 && (part[2] ~ /\.\./ || !((own, row_of(part[2])) in allowed)))
            complain($0 ": not among the folders that " folder[own] " may use")
        else if (part[2] ~ /\/internal\.h$/ && row_of(part[2]) != own)
            complain($0 ": that header is private to its folder")
    }
    END {
        for (name in folder)
            if (!(name in seen))
                complain(page ": there is no " folder[name])
        exit status
    }' "$page" -

if grep -rnE --include='*.[ch]' --exclude-dir=docker \
    '"(/containers|/images|/exec|(HostConfig|State|Config|Labels|RepoTags|Mounts|Id)[."])' src >&2; then
    echo "Docker's field names and URLs belong in src/backend/docker" >&2
    exit 1
fi
