#!/usr/bin/env bash
# Prints the path of k9s, fetching it if it is not in the cache.
set -euo pipefail

version=0.50.18
cache=${EXCISE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/excise}
k9s=$cache/k9s-$version

if [ ! -x "$k9s" ]; then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "k9s comes from conda-forge: put micromamba on PATH, or k9s $version at $k9s." >&2
    exit 1
  fi
  mkdir -p "$cache"
  scratch=$(mktemp -d "$cache/partial.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  "$conda" create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge "k9s=$version" >&2
  cp -L "$scratch/env/bin/k9s" "$scratch/k9s"
  mv "$scratch/k9s" "$k9s"
fi
echo "$k9s"
