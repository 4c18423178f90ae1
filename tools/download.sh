#!/usr/bin/env bash
# download.sh URL CHECKSUMS FOLDER
#
# For each line "SHA256 NAME" in CHECKSUMS, fetches URL/NAME.gz into FOLDER unless it is there.
# A sum is that of the unpacked file, so it holds for any mirror, however that compresses.
set -euo pipefail

url=$1 checksums=$2 folder=$3

sum_of() {
    { gzip -dc "$1" 2>/dev/null || echo damaged; } | sha256sum | cut -d ' ' -f 1
}

mkdir -p "$folder"
partial=$folder/download-$$.part
trap 'rm -f "$partial"' EXIT

while read -r expected name; do
    file=$folder/$name.gz
    if [[ $(sum_of "$file") == "$expected" ]]; then
        continue
    fi
    echo "setup: downloading $url/$name.gz" >&2
    curl --fail --silent --show-error --location --connect-timeout 30 --output "$partial" "$url/$name.gz"
    actual=$(sum_of "$partial")
    if [[ $actual != "$expected" ]]; then
        echo "setup: $name has the SHA-256 $actual, but should have $expected" >&2
        exit 1
    fi
    mv "$partial" "$file"
done <"$checksums"
