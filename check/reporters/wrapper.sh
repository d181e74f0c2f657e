#!/bin/sh
# Installed under the name of a program. It runs the real one. Of a test runner, it keeps the
# output and the exit code, which a pipe or a redirection in the check could otherwise hide.
name=${0##*/}
real=

# A version manager's shim may lead back here. Then the next program on PATH is the real one.
case $CORRAL_TRIED in "$$:"*) ;; *) CORRAL_TRIED="$$:" ;; esac
IFS=:
for folder in $PATH; do
  case $CORRAL_TRIED in *":$folder/$name:"*) continue ;; esac
  if [ -f "$folder/$name" ] && [ -x "$folder/$name" ] && [ ! -e "$folder/corral-reporters" ]; then
    real=$folder/$name
    break
  fi
done
unset IFS
[ -n "$real" ] || { echo "$name: not found" >&2; exit 127; }
export CORRAL_TRIED="$CORRAL_TRIED$real:"

[ -d "$CORRAL_REPORTS" ] || exec "$real" "$@"
report=$CORRAL_REPORTS/$$
names_all=yes # whether the runner's usual output names every test

case "$name $* " in
  python* | pytest*) # the check may have set a PYTHONPATH of its own, without our hook
    export PYTHONPATH="$CORRAL_HOOK${PYTHONPATH:+:$PYTHONPATH}"
    exec "$real" "$@" ;;
  "git diff"* | "git status "* | "git --no-pager diff"*)
    # On a copy, the files that were put back must not count as changed.
    index=$CORRAL_REPORTS/index
    top=$("$real" rev-parse --show-toplevel 2>/dev/null)
    if [ -n "$top" ] && [ "$top" = "$("$real" -C "$CORRAL_ROOT" rev-parse --show-toplevel 2>&1)" ]; then
      [ -e "$index" ] || {
        cp -p "$("$real" rev-parse --git-path index)" "$index"
        while IFS= read -r path; do
          GIT_INDEX_FILE=$index "$real" -C "$CORRAL_ROOT" update-index --skip-worktree -- "$path"
        done <"$CORRAL_REPORTS/put-back"
      } 2>/dev/null
      [ ! -e "$index" ] || export GIT_INDEX_FILE="$index"
    fi
    exec "$real" "$@" ;;
  "go test "* | "go -C"*" test "*)
    runner=go
    case " $* " in *" -v "* | *" -json "*) ;; *) names_all= ;; esac
    if [ -n "$CORRAL_LISTING" ] && [ -z "$names_all" ]; then
      # -v goes right after "test", but -C and its folder must stay the first flag.
      case "$1 $2" in "-C "* | "test -C") before=3 ;; -C=* | "test -C="*) before=2 ;; *) before=1 ;; esac
      for word; do
        shift
        set -- "$@" "$word"
        before=$((before - 1))
        [ $before = 0 ] && set -- "$@" -v
      done
    fi ;;
  cargo*" nextest run "* | cargo*" nextest r "*)
    runner=nextest ;;
  "cargo test "* | "cargo t "* | "cargo "[+-]*" test "*)
    runner=cargo
    case " $* " in *" -q "* | *" --quiet "*) names_all= ;; esac
    if [ -n "$CORRAL_LISTING" ]; then
      is_added=
      for word; do
        shift
        case $word in -q | --quiet | --no-fail-fast) continue ;; esac
        set -- "$@" "$word"
        case $is_added$word in test | t) is_added=yes; set -- "$@" --no-fail-fast ;; esac
      done
    fi ;;
  ctest*)
    runner=ctest ;;
  node*" --test "*)
    runner=node ;;
  node*/jest\ * | node*/jest.js\ *)
    runner=jest
    names_all=
    case "$CORRAL_LISTING $*" in " "* | *--outputFile*) ;; *)
      set -- "$@" --json "--outputFile=$report.json" ;;
    esac ;;
  node*/vitest\ * | node*/vitest.mjs\ *)
    runner=vitest
    names_all=
    case "$CORRAL_LISTING $*" in " "* | *--outputFile[\ =]* | *--outputFile.json*) ;; *)
      set -- "$@" --reporter=default --reporter=json "--outputFile.json=$report.json" ;;
    esac ;;
  node*/mocha\ * | node*/_mocha\ * | node*/mocha.js\ *)
    runner=mocha
    names_all=
    [ -z "$CORRAL_LISTING" ] || set -- "$@" --reporter=tap ;;
  *)
    [ "$name" = node ] && for word; do
      case $word in -*) ;; /*) printf '%s\n' "$word" ;; *) printf '%s\n' "$PWD/$word" ;; esac
    done >>"$report.programs"
    exec "$real" "$@" ;;
esac

[ -n "$names_all$CORRAL_LISTING" ] || : >"$report.partial"
unset CORRAL_REPORTS # a runner that a test starts is not reported
mkfifo "$report.pipe" || exec "$real" "$@"
if [ $runner = nextest ]; then # it reports on stderr
  tee "$report.log" <"$report.pipe" >&2 &
  copier=$!
  "$real" "$@" 2>"$report.pipe"
else
  tee "$report.log" <"$report.pipe" &
  copier=$!
  "$real" "$@" >"$report.pipe"
fi
code=$?
(sleep 3; kill $copier) >/dev/null 2>&1 & # a server that a test left running holds the pipe open
timer=$!
wait $copier
kill $timer 2>/dev/null
printf '%s\n' $runner $code "$PWD" >"$report.exit"
exit $code
