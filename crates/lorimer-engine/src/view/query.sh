#!/bin/sh
# Answers common questions about this archive. It reads only the files beside it.
set -eu
archive=$(dirname "$0")
tab=$(printf '\t')

usage() {
    cat >&2 <<'TEXT'
usage: archive/query frontier        the candidates that none beats on both score and context
       archive/query top [N]         the N candidates (10) with the highest scores, measured or estimated
       archive/query edits           what each edit is estimated to be worth
       archive/query diff A B        how the files of B differ from those of A
       archive/query disagree A B    the tasks on which A and B scored differently
       archive/query failures [A]    the tasks on which A fell short, or the leader is known to
A and B are candidates' numbers.
TEXT
    exit 2
}

folder() {
    case $1 in '' | *[!0-9]*) usage ;; esac
    path=$archive/candidates/$(awk -v number="$1" 'BEGIN { printf "%04d", number }')
    [ -d "$path" ] || { echo "There is no candidate $1." >&2; exit 2; }
    echo "$path"
}

case ${1:-}:$# in
frontier:1 | edits:1 | failures:1)
    cat "$archive/$1.tsv"
    ;;
top:1 | top:2)
    head -n 1 "$archive/candidates.tsv"
    awk -F '\t' 'NR > 1 && $3 != ""' "$archive/candidates.tsv" |
        LC_ALL=C sort -t "$tab" -k3,3nr -k6,6nr -k5,5n | head -n "${2:-10}"
    ;;
diff:3)
    a=$(folder "$2")
    b=$(folder "$3")
    diff -ruN "$a/harness" "$b/harness" || [ $? -eq 1 ]
    ;;
disagree:3)
    a=$(folder "$2")
    b=$(folder "$3")
    printf 'task\t%s\t%s\n' "$2" "$3"
    awk -F '\t' 'NR == FNR { score[$1] = $2; next } FNR > 1 && $1 in score && score[$1] != $2 { print $1 "\t" score[$1] "\t" $2 }' \
        "$a/scores.tsv" "$b/scores.tsv"
    ;;
failures:2)
    a=$(folder "$2")
    awk -F '\t' 'NR == 1 || $2 < 1' "$a/scores.tsv"
    ;;
*)
    usage
    ;;
esac
