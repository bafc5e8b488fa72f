#!/usr/bin/env bash
# usage: fuzz.sh BUILD SECONDS [TARGET...]
# Runs fuzz targets side by side. Each keeps its corpus, log and findings in BUILD/fuzz/TARGET.
set -euo pipefail

tests=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build=$1 seconds=$2 targets=("${@:3}")
((${#targets[@]})) || mapfile -t targets < <("$build/bin/ingot_fuzz")

declare -A jobs
for target in "${targets[@]}"; do
  folder=$build/fuzz/$target
  mkdir -p "$folder/corpus"
  find "$tests/fixtures" "$tests/filecheck" -name "*.$target" -exec cp {} "$folder/corpus" \;
  # A zip archive may ask for a little over 1 GiB, and the timeout allows for a busy machine.
  INGOT_FUZZ_TARGET=$target ASAN_OPTIONS=quarantine_size_mb=64 "$build/bin/ingot_fuzz" "$folder/corpus" \
    -max_total_time="$seconds" -timeout=300 -malloc_limit_mb=1200 -print_final_stats=1 \
    -artifact_prefix="$folder/" >"$folder/log" 2>&1 &
  jobs[$target]=$!
done

status=0
for target in "${targets[@]}"; do
  log=$build/fuzz/$target/log outcome="no finding"
  wait "${jobs[$target]}" || outcome="FAILED; see $log" status=1
  printf '%-12s %10s runs  %s\n' "$target" "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" "$outcome"
done
exit $status
