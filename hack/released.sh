#!/usr/bin/env bash
# Puts the source of a released commit into a folder, with its programs built.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$1 folder=$2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The released commit $commit is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
  exit 1
fi
rm -rf "$folder" "$folder.partial"
mkdir -p "$folder.partial"
git archive "$commit" | tar -x -C "$folder.partial"
go -C "$folder.partial" build -buildvcs=false -ldflags '-s -w' -o ./ ./cmd/...
mv "$folder.partial" "$folder"
