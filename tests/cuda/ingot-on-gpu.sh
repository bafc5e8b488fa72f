#!/usr/bin/env bash
# Stands in for `ingot` as the tests' INGOT_COMMAND, so that what they compile runs on the emulated GPU.
set -euo pipefail

build=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../build
export INGOT_CUDA_DRIVER=$build/lib/libingot_emulated_gpu.so INGOT_CUBLASLT=$build/lib/libingot_emulated_gpu.so
export INGOT_EMULATED_ORDER=shuffled
target=(--target cuda --arch sm_90 --no-cache)
if [[ $1 == compile ]]; then
  exec "$build/bin/ingot" "$@" "${target[@]}"
elif [[ $1 != run || $2 == *.ingot || " $* " == *" --interpret "* ]]; then
  exec "$build/bin/ingot" "$@"
fi
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
"$build/bin/ingot" compile "$2" "${target[@]}" -o "$folder/model.ingot"
"$build/bin/ingot" run "$folder/model.ingot" "${@:3}"
