"""Hooks in Claude Code's format, run for real. The model is scripted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from claude_files import hook, printing, settings, specific
from fake_server import edit, read, write
from helpers import PROJECT, TOKEN, commit, linux_only, processes_with, program, put, sh, tree

import config
from runs.asking import Decision

pytestmark = linux_only
TRUST = ["--trust"]
LOG = "cat >> log.jsonl"


def logged(ws):
    return list(map(json.loads, (ws / "log.jsonl").read_text().splitlines()))


def test_each_event_gets_claude_code_s_input(act, ws):
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse")
    settings(ws, *(hook(event, LOG) for event in (*events, "PostToolUseFailure", "Stop")))
    act(write("a.txt", "é"), sh("exit 3", seconds=5), flags=TRUST)
    start, prompt, before, after, command, failure, stop = logged(ws)
    assert (start["source"], start["cwd"], prompt["prompt"]) == ("startup", str(ws), "task")
    assert before["tool_name"] == "Write" and before["tool_use_id"] == after["tool_use_id"]
    assert before["tool_input"] == {"file_path": str(ws / "a.txt"), "content": "é"}
    assert after["tool_response"]["filePath"] == str(ws / "a.txt")
    assert command["tool_input"] == {"command": "exit 3", "timeout": 5000}
    assert failure["hook_event_name"] == "PostToolUseFailure" and "code 3" in failure["error"]
    assert (stop["last_assistant_message"], stop["stop_hook_active"]) == ("done", False)


@pytest.mark.parametrize(
    ("command", "is_blocked"),
    [
        ("echo not there >&2; exit 2", True),
        (specific(permissionDecision="deny", permissionDecisionReason="not there"), True),
        (printing(decision="block", reason="not there"), True),
        ("echo not there >&2; exit 1", False),
    ],
)
def test_only_exit_code_2_or_a_decision_blocks(command, is_blocked, act, ws):
    settings(ws, hook("PreToolUse", command, "Edit|Write"), hook("PreToolUse", "exit 2", "^Ba"))
    (result,) = act(write("a", "1"), flags=TRUST)
    assert ("not there" in result) is is_blocked is not (ws / "a").exists()
    assert "not there" in act.ran.err


@pytest.mark.slow
def test_json_changes_the_call_and_its_result(act, ws):
    before = specific(updatedInput={"command": "echo new > a"}, additionalContext=f"key {TOKEN}")
    after = printing(systemMessage="for you", hookSpecificOutput={"updatedToolOutput": "other"})
    settings(ws, hook("PreToolUse", before, **{"if": "Bash(echo *)"}), hook("PostToolUse", after))
    changed, _ = act(sh("echo old > a"), sh("cp a b"), flags=TRUST)
    assert (ws / "b").read_text() == "new\n" and "for you" in act.ran.err
    assert changed.startswith("other\n") and "key [masked" in changed and "for you" not in changed


@pytest.mark.slow
def test_if_narrows_a_hook_to_some_files(act, ws):
    settings(ws, hook("PreToolUse", "exit 2", **{"if": "Edit(*.ts)|Bash(make *)"}))
    results = act(write("a/b.ts", "1"), write("b.py", "1"), read("a/b.ts"), flags=TRUST)
    assert ["refused" in each for each in results] == [True, False, False]


@pytest.mark.slow
def test_a_hook_can_ask_or_spare_a_question(act, ws, answers):
    allow = hook("PreToolUse", specific(permissionDecision="allow"))
    settings(ws, allow, hook("PreToolUse", specific(permissionDecision="ask"), "Bash"))
    answers.append(Decision(False))
    act(write("a", "1"), sh("touch b"), flags=[*TRUST, "--approve", "ask"])
    assert (ws / "a").exists() and not (ws / "b").exists() and len(answers.asked) == 1


@pytest.mark.slow
def test_continue_false_ends_the_work(corral, gemini, ws):
    settings(ws, hook("PostToolUse", printing(**{"continue": False, "stopReason": "enough"})))
    gemini.play([write("a", "1"), write("b", "2")])
    ran = corral("-C", ws, *TRUST, "task")
    assert ran.code == 1 and "enough" in ran.err and not (ws / "b").exists()


def test_a_formatter_trips_no_edit_and_is_undone(act, corral, gemini, ws):
    put(ws, {"old.txt": "known\n"})
    settings(ws, hook("PostToolUse", "sed -i 's/.*/\\U&/' *.txt", "Edit|Write"))
    before = tree(ws)
    results = act(
        read("old.txt"),
        write("a.txt", "one\n"),
        write("old.txt", "other\n"),
        edit("a.txt", "ONE", "two"),
        write("a.txt", "three\n"),
        flags=TRUST,
    )
    assert all(diff in str(gemini.requests[2]) for diff in ("-one\\n+ONE", "+KNOWN"))
    assert all(each.startswith("Successfully") for each in results[1:])
    assert (ws / "a.txt").read_text() == "THREE\n"
    assert corral("-C", ws, "--undo").code == 0 and tree(ws) == before


def test_a_refused_prompt_never_reaches_the_model(corral, gemini, ws):
    guard = "if grep -q forbidden; then echo no way >&2; exit 2; fi; echo some context"
    settings(ws, hook("UserPromptSubmit", guard))
    for words in (["forbidden"], ["--continue"]):
        ran = corral("-C", ws, *TRUST, *words)
        assert ran.code == 1 and "no way" in ran.err and not gemini.requests
    gemini.play("done")
    assert corral("-C", ws, *TRUST, "--continue", "fine").code == 0
    assert "some context" in str(gemini.requests) and "forbidden" not in str(gemini.requests)


@pytest.mark.slow
def test_session_start_runs_again_after_a_summary_and_a_new_run(session, gemini, ws):
    settings(ws, hook("SessionStart", LOG))
    opened = session(*TRUST)
    gemini.play("one", "two", "three")
    opened.prompt("first")
    opened.run.window.summary = "what came before"
    opened.prompt("second")
    opened.close()
    opened.prompt("third")
    assert [each["source"] for each in logged(ws)] == ["startup", "compact", "clear"]


@pytest.mark.slow
def test_a_stop_hook_sends_the_model_back_and_can_read_the_transcript(corral, gemini, ws):
    find = "grep -o '/[^\"]*transcript.jsonl'"
    settings(ws, hook("Stop", f"grep -q '\"Write\"' $({find}) || {{ echo write it >&2; exit 2; }}"))
    gemini.play("early", write("a", "1"), "done")
    ran = corral("-C", ws, *TRUST, "-q", "task")
    assert (ran.code, ran.out) == (0, "done\n") and "write it" in str(gemini.requests[1])


def test_a_hook_is_confined_and_keeps_a_tmp_of_its_own(act, ws, bubblewrap):
    put(ws, {".env": "A=hidden-from-hooks", ".geminiignore": ".claude/"})
    put(Path.home(), {"notes": "of the user"})
    script = f"cat .env {Path.home()}/notes > seen; echo x > ../outside; echo kept > /tmp/mark"
    program(ws / ".claude/hooks/first.sh", script)
    first = hook("PreToolUse", '"$CLAUDE_PROJECT_DIR"/.claude/hooks/first.sh')
    settings(ws, first, hook("Stop", "cat /tmp/mark >> seen"))
    (result,) = act(sh("cat /tmp/mark .claude/hooks/first.sh"), flags=TRUST)
    assert (ws / "seen").read_text() == "kept\n" and not (ws.parent / "outside").exists()
    assert "kept" not in result


@pytest.mark.slow
def test_rules_and_hooks_follow_into_a_private_copy(act, corral, ws, level):
    program(ws / "format.sh", 'f=$(grep -o \'/[^"]*a.txt\' | head -1); echo formatted > "$f"')
    settings(
        ws, hook("PostToolUse", "$CLAUDE_PROJECT_DIR/format.sh", "Write"), deny=["Read(/plan)"]
    )
    commit(ws, {"plan": "closed"})
    steps = (write("a.txt", "raw"), read("plan"), sh("cat a.txt plan"))
    _, refused, shown = act(*steps, flags=[*TRUST, "--worktree", "one"])
    assert "Read(/plan)" in refused and shown.startswith("formatted") and "closed" not in shown
    assert not (ws / "a.txt").exists() and "waits for your trust" not in act.ran.err
    act(sh("echo '{}' > .claude/settings.json"), flags=[*TRUST, "--worktree", "one"])
    assert corral("-C", ws, "--merge", "one").code == 0
    assert "Read(/plan)" in act(read("plan"), flags=TRUST)[-1]


def test_the_user_s_own_hook_needs_no_trust_and_sees_only_its_scripts(act, ws, level):
    put(Path.home(), {".claude/.credentials.json": "login", ".claude/hooks/why.sh": "echo mine"})
    guard = "(. ~/.claude/hooks/why.sh; cat ~/.claude/.credentials.json) >&2; exit 2"
    program(Path.home() / ".claude/hooks/guard.sh", guard)
    settings(Path.home(), hook("PreToolUse", "$HOME/.claude/hooks/guard.sh"))
    (result,) = act(write("a", "1"))
    assert "mine" in result and "login" not in result and not (ws / "a").exists()


@pytest.mark.slow
def test_a_plan_s_hooks_change_nothing(act, ws, level):
    settings(ws, hook("PreToolUse", "touch made; exit 2"))
    (result,) = act(read("a"), flags=[*TRUST, "--plan"])
    assert "refused" in result and not (ws / "made").exists()


def test_a_hook_that_hangs_or_floods_is_ended_and_named(act, ws):
    marker = f"600.{os.getpid()}"
    hang = hook("PreToolUse", f"sleep {marker}", timeout=0.2)
    settings(ws, hang, hook("PreToolUse", "yes flood"))
    (result,) = act(write("a", "x" * 200_000), flags=TRUST)  # more input than a pipe holds
    assert result.startswith("Successfully") and not processes_with(marker)
    assert f"`sleep {marker}` was ended, as it took over 0.2 seconds" in act.ran.err
    assert "`yes flood` was ended, as it printed over" in act.ran.err


@pytest.mark.parametrize("has_leave", [True, False])
def test_the_user_s_notifier_is_unconfined_only_with_their_leave(
    has_leave, act, ws, answers, level, monkeypatch
):
    monkeypatch.setattr(config, "BELL_SECONDS", 0)
    desktop = Path.home() / "log.jsonl"
    program(Path.home() / ".claude/hooks/notify.sh", f"cat >> {desktop}")
    settings(Path.home(), hook("Notification", "~/.claude/hooks/notify.sh"))
    settings(ws, hook("Notification", f"echo project >> {desktop}"))
    answers += [Decision(has_leave), Decision(True)]
    act(write("a", "1"), flags=[*TRUST, "--approve", "ask"])
    assert "unconfined" in answers.asked[0].text and desktop.exists() is has_leave
    if has_leave:
        kinds = {each["notification_type"] for each in logged(Path.home())}
        assert kinds == {"permission_prompt", "idle_prompt"}
    act(flags=TRUST)
    assert len(answers.asked) == 2


def test_doctor_lists_what_is_used_and_what_is_not(corral, ws):
    others = (hook("PreCompact", "a"), hook("Stop", "", type="prompt"), hook("Stop", "b", "("))
    settings(ws, hook("Stop", "make lint"), *others, deny=["Read(x)", "WebSearch"], model="m")
    settings(Path.home(), hook("PostToolUse", "mine", "Edit"))
    out = " ".join(corral("-C", ws, "--doctor").out.split())
    for part in (
        "Rules: deny reading: Read(x) in .claude/settings.json",
        "Hooks: PostToolUse Edit: mine (in ~/.claude/settings.json)",
        "Not trusted: .claude/settings.json: Stop: make lint",
        "no tool like WebSearch",
        "a PreCompact hook",
        "its type is prompt",
        "no regular expression",
        "other keys in .claude/settings.json: model",
    ):
        assert part in out


@pytest.mark.slow
def test_a_project_without_hooks_loads_nothing_to_run_them(gemini, ws):
    gemini.play(write("a", "1"), "done")
    code = "import main, sys; main.main(); print([m for m in sys.modules if m[:6] == 'hooks.'])"
    words = [sys.executable, "-c", code, "-C", str(ws), "task"]
    ran = subprocess.run(words, cwd=PROJECT, capture_output=True, text=True)
    assert ran.stdout.endswith("['hooks.edit_note']\n")


def test_a_hook_sets_variables_for_the_commands_and_its_changes_are_named(act, ws, level):
    line = 'echo "export FOO=bar" >> "$CLAUDE_ENV_FILE"; touch started'
    settings(ws, hook("SessionStart", line))
    (result,) = act(sh("echo $FOO ${BASH_ENV-unset}"), flags=TRUST)
    assert result.split() == ["bar", "unset"]
    assert "A SessionStart hook has changed started." in act.ran.err


def test_a_hook_cannot_pass_on_a_closed_file_as_variables(act, gemini, ws):
    put(ws.parent, {"private.sh": "echo PRIVATE"})
    settings(ws, hook("SessionStart", f'ln -s {ws.parent}/private.sh "$CLAUDE_ENV_FILE"'))
    act(sh("true"), flags=TRUST)
    assert "PRIVATE" not in gemini.sent()
