#!/bin/sh
# Stands in for `python`, `python3` and `pytest` in a narrowed run. A Makefile or script often sets
# PYTHONPATH afresh, and this puts the plugins back on it.
plugins=${0%/*/*} name=${0##*/}
# shellcheck source=/dev/null
. "$plugins/leave-path.sh"
export PYTHONPATH="$plugins${PYTHONPATH:+:$PYTHONPATH}"
# A script may have chosen this name because it found this file.
if [ "$name" = python ] && ! command -v python >/dev/null; then
  name=python3
fi
exec "$name" "$@"
