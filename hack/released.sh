#!/usr/bin/env bash
# Puts the source of a released commit into a folder, with its operator built and its Go API written down.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$1 folder=$2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The released commit $commit is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
  exit 1
fi
apidiff=$PWD/bin/apidiff
rm -rf "$folder" "$folder.partial"
mkdir -p "$folder.partial"
git archive "$commit" | tar -x -C "$folder.partial"
(
  cd "$folder.partial"
  go build -buildvcs=false -ldflags '-s -w' -o excise ./cmd/excise
  for package in api/v1alpha1 controllers; do
    "$apidiff" -w "$package.api" "./$package"
  done
)
mv "$folder.partial" "$folder"
