# Runs a command for at most so many seconds. Prints "@passed NAME" for each test that passed, and the rest of the output.
run() {
  local output status
  output=$(mktemp)
  NO_COLOR=1 PYTEST_ADDOPTS='-rpfE --color=no --maxfail=0 --continue-on-collection-errors' \
    timeout -k 2 "$1" bash -c "$2" </dev/null >"$output" 2>&1
  status=$?
  head -c 50000000 "$output" | LC_ALL=C awk -v status="$status" -v ticks={{ ticks }} '
    function pass(name) { named = 1; print "@passed " name (seen[name]++ ? " #" seen[name] : "") }
    { gsub(/\033\[[0-9;]*[A-Za-z]/, ""); sub(/\r$/, "") }
    # pytest
    /^PASSED [^ ]/ { pass(substr($0, 8)); next }
    # Go
    /^ *--- PASS: / { pass($3); next }
    # Cargo. An example in a comment is named by its line, which any edit moves.
    /^test .* \.\.\. ok$/ { sub(/ \(line [0-9]+\)/, ""); pass(substr($0, 6, length($0) - 12)); next }
    # unittest, where a description or what the test prints may come between the name and the result
    /^[A-Za-z0-9_]+ \([A-Za-z0-9_.]+\)( \.\.\. |$)/ { running = $1 " " $2 }
    running && /(^| \.\.\. )ok$/ { pass(running); running = ""; next }
    /(^| \.\.\. )(FAIL|ERROR|skipped .*|expected failure)$/ { running = "" }
    # Vitest, Jest, Mocha and Node. Jest names the file once, above its tests.
    ticks && /^ ?(PASS|FAIL) / && !/ > / { file = $2 " > " }
    ticks && /^ *(✓|✔|√) / {
      sub(/^ *[^ ]+ +/, ""); sub(/( \(?[0-9.]+ ?m?s\)?| \(retry x[0-9]+\)| [0-9]+ MB heap used)+$/, "")
      pass(file $0); next
    }
    # TAP
    /^ *ok [0-9]+ / && !/# *(SKIP|skip|TODO|todo)/ { sub(/^ *ok [0-9]+ (- )?/, ""); sub(/ # time=.*/, ""); pass($0); next }
    # Where no test is named, their number shows a runner that quit early.
    !/^test result:/ && match($0, /[1-9][0-9]* pass(ed|ing)|^Ran [0-9]+ tests?|^(#|ℹ) pass [0-9]+/) {
      counts[++counted] = substr($0, RSTART, RLENGTH)
    }
    (shown += length($0)) < 500000 { print (/^@/ ? " " : "") $0 }
    END {
      if (status == 124 || status == 137) print "@slow"
      if (status != 0) exit
      if (!named) for (n = 1; n <= counted; n++) pass("(" counts[n] ")")
      pass("{{ success }}")
    }'
  rm -f "$output"
}

# Runs a linter. Prints its output, and then "@lint STATUS PLACES LINES": how many places it names, and in how many lines.
lint() {
  local output status
  output=$(NO_COLOR=1 timeout -k 2 "$1" bash -c "$2" </dev/null 2>&1)
  status=$?
  printf '%s\n' "$output" | LC_ALL=C awk -v status="$status" '
    /\.[A-Za-z]+[:(][0-9]+|^ +[0-9]+:[0-9]+ / { places++ }
    NF && ++lines <= 200 { print (/^@/ ? " " : "") $0 }
    END { print "@lint", status, places + 0, lines + 0 }'
}
