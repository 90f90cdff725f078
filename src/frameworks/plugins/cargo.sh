#!/bin/sh
# Stands in for `cargo` in a narrowed run. It limits `cargo test` to the targets of the selected tests,
# so that the other test binaries and the examples are not built.
# shellcheck source=/dev/null
. "${0%/*/*}/leave-path.sh"
set -f

toolchain=
case ${1-} in +*) toolchain=$1 && shift ;; esac
if [ "${1-}" = test ] || [ "${1-}" = t ]; then
  targets=$AGENTCOV_CARGO_TARGETS
  for word; do
    case $word in
    --) break ;;
    --lib | --doc | --bin* | --test* | --example* | --bench* | --all-targets) targets= ;;
    esac
  done
  shift
  # An earlier state may lack the target. Then, as when it does not build, the command runs as given.
  # shellcheck disable=SC2086 # These are lists of words.
  if [ -n "$targets" ] && cargo $toolchain test --no-run $targets "$@" >/dev/null 2>&1; then
    set -- $targets "$@"
  fi
  set -- test "$@"
fi
exec cargo ${toolchain:+"$toolchain"} "$@"
