#!/bin/sh
# Starts the interpreter, and returns once its first kernel is warm.
set -eu
state=/run/interpreter
log=/var/log/interpreter.log

mkdir -p "$state"
chmod 700 "$state"
mkfifo "$state/ready"
cd /opt/airlock

# Only the first run tells of its readiness. If it dies first, the pipe closes empty.
# shellcheck disable=SC2016 # the inner shell expands $1
setsid sh -c 'python3 -m interpreter --state "$1" --announce >"$1/ready"
    while sleep 1; do python3 -m interpreter --state "$1"; done' \
    interpreter "$state" </dev/null >>"$log" 2>&1 &

if ! read -r _ <"$state/ready"; then
    cat "$log" >&2
    exit 1
fi
