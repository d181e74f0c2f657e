#!/bin/sh
# Installed as go, cargo, ctest and node. It runs the real program, and keeps a copy of what a test
# runner prints, which a pipe or a redirection in the check could otherwise hide.
name=${0##*/} real=
IFS=:
for folder in $PATH; do
  [ -f "$folder/$name" ] && [ ! -e "$folder/corral-reporters" ] && real=$folder/$name && break
done
unset IFS
[ -n "$real" ] || { echo "$name: not found" >&2; exit 127; }
[ -d "$CORRAL_REPORTS" ] && [ -z "$PYTEST_CURRENT_TEST" ] || exec "$real" "$@"
report=$CORRAL_REPORTS/$$ only=$CORRAL_ONLY noise=

case "$name $* " in
  "go test "*)
    case " $* " in *" -v "* | *" -json "*) ;; *) noise='^ *(=== |--- PASS|--- SKIP|PASS$)' ;; esac
    shift; set -- test -v ${only:+"-run=$only"} "$@" ;;
  cargo*" test "*)
    case "$1 $* " in
      *" --no-fail-fast "*) ;;
      "test "*) shift; set -- test ${CORRAL_KEEP_GOING:+--no-fail-fast} "$@" ;;
    esac
    case " $* " in *" -- "*) ;; *) set -- "$@" ${only:+--} ;; esac
    IFS='|'; set -- "$@" $only; unset IFS ;;
  ctest*) set -- "$@" ${only:+-R "$only"} ;;
  node*" --test "*) set -- ${only:+"--test-name-pattern=$only"} "$@" ;;
  *--json* | *--outputFile*) exec "$real" "$@" ;;
  node*/jest\ * | node*/jest.js\ *)
    set -- "$@" --json "--outputFile=$report.json" ${only:+"--testNamePattern=$only"} ;;
  node*/vitest\ * | node*/vitest.mjs\ *)
    case "$*" in *--reporter*) ;; *) set -- "$@" --reporter=default ;; esac
    set -- "$@" --reporter=json "--outputFile.json=$report.json" ${only:+"--testNamePattern=$only"} ;;
  *)
    [ "$name" = node ] && for word; do
      case $word in -*) ;; /*) printf 'program\t%s\n' "$word" ;; *) printf 'program\t%s\n' "$PWD/$word" ;; esac
    done >>"$report.rows"
    exec "$real" "$@" ;;
esac

unset CORRAL_REPORTS # a runner that a test starts is not reported
mkfifo "$report.pipe" || exec "$real" "$@"
if [ -n "$noise" ]; then # what our -v adds would bury the failures
  tee "$report.log" <"$report.pipe" | grep --line-buffered -avE "$noise" &
else
  tee "$report.log" <"$report.pipe" &
fi
copier=$!
"$real" "$@" >"$report.pipe"
code=$?
(sleep 3; kill $copier) >/dev/null 2>&1 & # a server that a test left running holds the pipe open
timer=$!
wait $copier
kill $timer 2>/dev/null
exit $code
