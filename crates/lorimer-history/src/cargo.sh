#!/bin/sh
# Cargo, with the project's dependencies already built.
export CARGO_TARGET_DIR="$HOME/cargo-target"
if [ -d {{ built }} ] && mkdir "$CARGO_TARGET_DIR" 2>/dev/null; then
  cp -RPp {{ built }}/. "$CARGO_TARGET_DIR"
fi
exec {{ cargo }} "$@"
