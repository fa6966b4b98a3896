#!/usr/bin/env bash
# Holds each #include against the table of folders in docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

page=docs/architecture.md
status=0
complain() {
    echo "$*" >&2
    status=1
}

# Each line is a folder, then those that it may use.
table=$(awk -F '|' '$2 ~ /^ `(src\/[a-z]+|entrypoint)` $/ { print $2, $4 }' "$page" | tr -d '`,')
above=' '
while read -r folder uses; do
    name=${folder#src/}
    for used in $uses; do
        [[ $above == *" $used "* ]] || complain "$page: $folder uses $used, which is not above it"
    done
    above+="$name "
    [ -d "$folder" ] || complain "$page: there is no $folder"
    if grep -rnE '^ *# *include *"' "$folder" | grep -vE "\"($name|${uses// /|})/[a-z0-9_/]+\.h\""; then
        complain "$folder may use only: $uses"
    fi
done <<<"$table"

for folder in src/* entrypoint; do
    [[ $above == *" ${folder#src/} "* ]] || complain "$page: $folder has no row"
done
exit $status
