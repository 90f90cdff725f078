# shellcheck shell=sh
# Sourced by each stand-in. Takes its folder off PATH, so that its name means the real program again.
path=:$PATH:
PATH=${path%%:"${0%/*}":*}:${path#*:"${0%/*}":}
PATH=${PATH#:}
PATH=${PATH%:}
