#!/bin/sh
# Prints C source that holds the named files, as src/config/config.h declares them.
set -eu

echo '#include "config/config.h"'
number=0
for file; do
    number=$((number + 1))
    echo "static const unsigned char file_${number}[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done

echo 'const struct embedded embedded_files[] = {'
number=0
for file; do
    number=$((number + 1))
    echo "{\"$file\", (const char *)file_$number, sizeof file_$number - 1},"
done
echo '{0}};'
echo "const char embedded_checksum[] = \"$(cat "$@" | cksum)\";"
