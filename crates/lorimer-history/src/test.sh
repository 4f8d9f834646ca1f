#!/bin/bash
# Scores 1 if the work harms no other file, passes the task's own tests, keeps the rest passing, and is no worse to the linter.
here=$(cd "$(dirname "$0")" && pwd)
# These are read before any of the code under test runs.
own_tests=$(cat "$here/own.txt")
other_tests=$(cat "$here/suite.txt")
mapfile -t lint_limits <"$here/lint.txt"
# Only a draft has this file. With it, all that passes is listed; and it says "own" to stop after the task's own tests, or
# "all" to go on whatever fails.
survey=$(cat "$here/survey" 2>/dev/null)

{{ functions }}
# Code that hangs is wrong. Left to the task's own limit, it would count as a fault of the grader.
seconds_left() { echo $((SECONDS < {{ seconds }} ? {{ seconds }} - SECONDS : 1)); }

say() { [ -n "$survey" ] || printf '%s\n' "$@"; }

# Each line of kept.txt is a file that the real fix keeps, a tab, and some of its words if the fix leaves it alone.
files_are_kept() {
  local path words harmed
  harmed=$(
    while IFS=$'\t' read -r path words; do
      [ -f "$path" ] || [ -L "$path" ] || echo "$path was deleted."
    done <"$here/kept.txt"
  )
  [ -n "$harmed" ] || harmed=$(LC_ALL=C awk -F '\t' '$2 {
    path = "./" $1; total = split($2, words, " "); found = 0
    while (3 * found < total && (getline line < path) > 0)
      for (n in words) if (index(line, words[n])) { delete words[n]; found++ }
    close(path)
    if (3 * found < total) print $1 " was overwritten."
  }' "$here/kept.txt") || harmed="A file cannot be read."
  [ -z "$harmed" ] || { echo "The work harms files that the task has no need to touch:"; head -n 20 <<<"$harmed"; return 1; }
}

restore_tests() {
  find . \( -name node_modules -o -name .git -o -name .venv \) -prune \
    -o \( {{ restored }} \) \
    -prune -exec rm -rf {} + && cp -RPf "$here/files/." . || return
  # Rust's tests may lie at the end of its source files.
  [ -d "$here/endings" ] || return 0
  (cd "$here/endings" && find . -type f) | while IFS= read -r path; do
    code=$(sed '/^#\[cfg(test)\]/,$d' "$path" && cat "$here/endings/$path") && printf '%s\n' "$code" >"$path" || exit
  done
}

# Takes a stage's name, its command, and the tests that must pass. Sets `missing` to those that did not, and `report`.
stage() {
  local output
  output=$(run "$(seconds_left)" "$2")
  [ -z "$survey" ] || { echo "@stage $1"; grep -a '^@' <<<"$output"; }
  report=$(grep -av '^@passed ' <<<"$output" | sed 's/^@slow$/The tests ran out of time./')
  missing=$(printf '%s\n@wanted\n%s\n' "$output" "$3" | LC_ALL=C awk '
    wanted { if (NF && !(("@passed " $0) in seen)) print; next }
    $0 == "@wanted" { wanted = 1 }
    { seen[$0] }')
}

own_tests_pass() {
  stage own {{ own_command }} "$own_tests"
  printf '%s\n' "$report"
  [ -z "$missing" ] || { say "These tests must pass, and did not:" "$(head -n 20 <<<"$missing")"; return 1; }
}

other_tests_pass() {
{% if suite_command %}
  stage suite {{ suite_command }} "$other_tests"
  # A test that fails once in a while is not the work's fault.
  [ -z "$missing" ] || [ -n "$survey" ] || stage suite {{ suite_command }} "$missing"
  [ -z "$missing" ] || { say "$report" "These tests pass with the real fix, and not with this work:" "$(head -n 20 <<<"$missing")"; return 1; }
{% else %}
  true
{% endif %}
}

lint_is_no_worse() {
  local command output status places lines limit number=0 result=0
  for command in {{ linters }}; do
    output=$(lint "$(seconds_left)" "$command")
    [ -z "$survey" ] || tail -n 1 <<<"$output"
    read -r _ status places lines <<<"${output##*$'\n'}"
    read -r -a limit <<<"${lint_limits[number++]}"
    ((status == 0 || (limit[0] != 0 && places <= limit[1] && (limit[1] > 0 || lines <= limit[2])))) && continue
    say "$(sed '$d' <<<"$output")" "\`$command\` finds more fault with this work than with the real fix."
    result=1
  done
  return $result
}

reward=1
for step in files_are_kept restore_tests own_tests_pass other_tests_pass lint_is_no_worse; do
  $step || reward=0
  [ "$reward" = 1 ] || [ "$survey" = all ] || break
  [ "$survey $step" != "own own_tests_pass" ] || break
done
# The code under test could have written either file.
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" >/logs/verifier/reward.txt
