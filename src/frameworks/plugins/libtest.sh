#!/bin/sh
# Cargo's runner in a narrowed run. It starts a test binary with only the selected tests.
binary=$1 events=${AGENTCOV_EVENTS-}
shift
case $events:$binary in
?*:*/deps/* | ?*:deps/*) ;;
*) exec "$binary" "$@" ;; # `cargo run`, or a Cargo that a test started.
esac
unset AGENTCOV_EVENTS
echo '{"framework": "libtest", "kind": "narrowed"}' >>"$events"
case ${NEXTEST-}:" $* " in
?*:*" --list "*) ;;
?*:*) exec "$binary" "$@" ;; # nextest starts the listed tests one by one.
esac
for argument; do
  shift
  case $argument in
  -q | --quiet | --exact) ;; # A quiet run does not name the tests that pass.
  *) set -- "$@" "$argument" ;;
  esac
done
# shellcheck disable=SC2086 # Each name is one word.
exec "$binary" "$@" --exact $AGENTCOV_LIBTEST_NAMES
