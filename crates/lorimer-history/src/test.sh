#!/bin/bash
# Puts back the tests and the test runner's settings as the commit has them, and runs them.
here=$(cd "$(dirname "$0")" && pwd)
output=$(mktemp)

passes() {
  find . \( -name node_modules -o -name .git -o -name .venv \) -prune \
    -o \( {{ restored }} \) \
    -prune -exec rm -rf {} + || return
  cp -RPf "$here/files/." . || return
  # Code that hangs is wrong. Left to the task's own limit, it would count as a fault of the grader.
  NO_COLOR=1 timeout {{ seconds }} bash -c {{ command }} </dev/null >"$output" 2>&1
  local status=$?
  cat "$output"
  [ "$status" != 124 ] || echo "{{ too_slow }}"
  [ "$status" = 0 ] || return
  # A test that is skipped, or a runner that quits early, leaves the status at 0.
  while IFS= read -r words; do
    grep -qawF -- "$words" "$output" || { echo "Not every test ran: the output lacks \"$words\"."; return 1; }
  done <"$here/expected.txt"
}

if passes; then reward=1; else reward=0; fi
# The code under test could have written either file.
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" >/logs/verifier/reward.txt
