#!/bin/sh
# Stands in for `go` in a narrowed run. It cuts a pattern such as `./...` down to the packages of the
# selected tests, so that the others are not built.
# shellcheck source=/dev/null
. "${0%/*/*}/leave-path.sh"
[ "${1-}" = test ] || exec go "$@"

previous=
for word; do
  shift
  packages=
  case $previous:$word in
  *-coverpkg:* | *:-*) ;;
  *...) packages=$(go list -e -find "$word" 2>/dev/null | grep -Fx "$AGENTCOV_GO_PACKAGES") ;;
  esac
  if [ -n "$packages" ]; then
    # shellcheck disable=SC2086 # Each package is one word.
    set -- "$@" $packages
  else
    set -- "$@" "$word"
  fi
  previous=$word
done
exec go "$@"
