#!/usr/bin/env bash
# Stands in for `ingot` as the tests' INGOT_COMMAND. Whatever .pt2 the CPU target takes must compile for CUDA too.
set -euo pipefail

ingot=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../build/bin/ingot
"$ingot" "$@"
[[ $1 =~ ^(compile|run)$ && ${2:-} == *.pt2 && " $* " != *" --interpret "* ]] || exit 0
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
# Tests read status 1 as a refusal by the CPU target.
"$ingot" compile "$2" --target cuda --arch sm_80 --no-cache -o "$folder/model.ingot" >&2 || exit 70
