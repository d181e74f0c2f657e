"""The status line and its keys, /resume, !commands, --show, costs, logs and completion."""

import json
import re
import subprocess
import sys

import pytest
from fake_gemini import KEY
from fake_server import call, edit, read, write
from helpers import TOKEN, held, journals, linux_only, program, put, sh

import config
from runs.asking import Decision

SHIFT_TAB = "\x1b[Z"


def on_a_terminal(test):
    return linux_only(pytest.mark.slow(test))


def last_prompt(gemini):
    return gemini.requests[-1]["contents"][-1]["parts"][-1]["text"]


@on_a_terminal
def test_the_status_line_and_shift_tab(terminal, gemini, ws):
    slow = held(write("g", "x"))
    job = call("run_command", command="sleep 60", background=True, seconds=1)
    gemini.play(job, "Started.", slow, "Left it.")
    user = terminal("-C", ws)
    user.say("serve\r")
    user.wait_until(
        lambda: re.search(r"auto mode · context 1% full · \$0.0\d+ · 1 job\n>", user.whole_text)
    )
    assert user.whole_text.count("auto mode") == 1 and "No file changed" not in user.text
    for mode in ("ask", "plan", "auto"):
        user.press(SHIFT_TAB)
        user.wait_until(lambda mode=mode: f"{mode} mode" in user.whole_text)

    user.say("write\r")
    user.answer("Waiting for the model", "/jobs\r")
    user.wait_until(lambda: "Running: job 1" in user.text)
    user.press(SHIFT_TAB)
    user.wait_until(lambda: "ask mode" in user.whole_text)
    slow.release()
    user.answer("Write g?", "\x1b[A")  # an arrow key starts as Esc does, and answers nothing
    user.wait_until(lambda: "[A" in user.text or "^[" in user.text)
    assert len(gemini.requests) == 3
    user.press("\x1b")
    user.expect("Left it.")
    assert not (ws / "g").exists() and "denied" in gemini.results()[-1]


@on_a_terminal
def test_a_long_paste_folds_and_ctrl_g_opens_the_editor(terminal, gemini, ws, monkeypatch):
    program(ws.parent / "editor", '#!/bin/sh\necho "edited $(wc -l < "$1")" > "$1"')
    monkeypatch.setenv("VISUAL", str(ws.parent / "editor"))
    gemini.play("One.", "Two.")
    paste = "\x1b[200~" + "line\r" * 40 + "\x1b[201~"
    user = terminal("-C", ws)
    user.say(f"see {paste}{paste}")
    user.expect("see [Paste 1: 40 lines][Paste 2: 40 lines]")
    user.press("\x7f")
    user.wait_until(lambda: "Paste 2" not in user.text)
    user.press("end\r")
    user.wait_until(lambda: "One." in user.text)
    assert last_prompt(gemini) == "see " + "line\n" * 40 + "end"
    user.say(f"{paste}\x07")
    user.answer("edited 40", "\r")
    user.wait_until(lambda: "Two." in user.text)
    assert last_prompt(gemini) == "edited 40"


@on_a_terminal
def test_resume_inside_a_conversation_knows_its_usage(terminal, corral, gemini, ws):
    gemini.play("Old answer.", "New.", "More.")
    corral("-C", ws, "older")
    user = terminal("-C", ws)
    user.say("newer\r")
    user.say("/resume\r")
    user.expect("older\nType a number")
    user.say("1\r")
    user.expect("Old answer.")
    user.say("/cost\r")
    user.expect("1 request, 100 prompt tokens")
    user.expect("about $0.0001\nContext: 1% full (100 of")
    user.say("more\r")
    user.expect("More.")
    sent = json.dumps(gemini.requests[-1])
    assert "Old answer." in sent and "newer" not in sent and len(journals()) == 2


@on_a_terminal
def test_an_own_command_gets_the_terminal(terminal, gemini, ws):
    gemini.play("Seen.")
    user = terminal("-C", ws)
    user.say("!test -t 0 && printf 'Na''me: ' && read name < /dev/tty && echo hello $name\r")
    user.answer("Name:", "Ada\r")
    user.expect("hello Ada")
    user.say("!echo sta''rted; sleep 60\r")
    user.answer("started", "\x03")
    user.expect("The command ended with code")
    user.say("look\r")
    user.expect("Seen.")
    assert "hello Ada" in gemini.sent()


@on_a_terminal
@pytest.mark.parametrize("answer", ["y", "n"])
def test_another_makers_key_is_offered(terminal, monkeypatch, ws, answer):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-made-up-0123456789")
    user = terminal("-C", ws, columns=120)
    user.answer(f"has ANTHROPIC_API_KEY. Use {config.ANTHROPIC_MODEL}?", f"{answer}\r")
    if answer == "y":
        user.expect(f"Corral, with {config.ANTHROPIC_MODEL}")
    else:
        assert user.wait() == 1 and "GEMINI_API_KEY environment variable not set" in user.text


def test_show_prints_a_run_as_masked_markdown(act, corral, ws):
    put(ws, {"a.py": f"x = 1\ntoken = '{TOKEN}'\n"})
    act(read("a.py"), edit("a.py", "x = 1", "x = 2"), sh(f"echo '```' {KEY}; exit 3"))
    shown = corral("-C", ws, "--show").out
    assert shown.startswith(f"# Run {journals()[0].stem}\n\n{config.MODEL}: 4 requests")
    for part in ("> task", "**Read** `a.py` (2 lines)", "-x = 1\n+x = 2", "(failed, exit 3)"):
        assert part in shown
    assert "````console\n$ echo" in shown and shown.endswith("\n\ndone\n")
    assert TOKEN not in shown and KEY not in shown
    assert corral("-C", ws, "--show", "nonesuch").code == 1


def test_history_prices_a_run_that_showed_no_cost(corral, gemini, ws):
    gemini.play("piped", "as JSON")
    corral("task")
    cost = corral("--json", "task").events[-1]["usage"]["cost_usd"]
    rows = [event["data"] for event in corral("--history", "--json").events if "data" in event]
    assert cost > 0 and [row["cost_usd"] for row in rows] == [cost, cost]


def test_a_log_shows_each_command_and_how_it_ended(act, ws):
    act(sh("echo ::error::no\nexit 3"), read("missing"))
    assert act.ran.out.startswith(
        " - Calling function: run_command\n"
        "   Run echo ::error::no\n"
        "   | exit 3\n"
        "   failed, exit 3\n"
        "   | ::error::no\n"
        " - Calling function: get_file_content\n"
        "   Read missing: failed\n"
    )


def test_a_piped_run_beside_a_calculator_of_ones_own_names_the_way(corral, gemini, ws):
    gemini.play("done", "done")
    assert "-C ." not in corral("task").err
    put(ws.parent, {"index.js": ""})
    assert "add -C ." in corral("task").err


@pytest.mark.skipif(sys.platform == "win32", reason="it needs bash")
def test_bash_completes_flags_and_their_choices(corral):
    script = corral("--completion", "bash").out
    asked = (
        'ask() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _shtab_corral; echo "${COMPREPLY[@]}"; }\n'
        "ask corral --workt; ask corral --approve r"
    )
    ran = subprocess.run(["bash", "-c", f"{script}\n{asked}"], capture_output=True, text=True)
    assert ran.stdout.split() == ["--worktree", "read-only"]


def test_a_resumed_run_keeps_its_hidden_files_and_its_questions(corral, gemini, ws, answers):
    put(ws, {"shop.sqlite": "CUSTOMERS"})
    gemini.play("one", read("shop.sqlite"), "two", read("shop.sqlite"), write("f", ""), "three")
    corral("-C", ws, "--hide", "*.sqlite", "--approve", "ask", "first")
    answers.extend([Decision(False)] * 3)
    assert "keeps its --hide '*.sqlite' --approve ask" in corral("-C", ws, "-c", "second").err
    assert corral("-C", ws, "-c", "third").code == 0
    assert "CUSTOMERS" not in gemini.sent() and not (ws / "f").exists()


@linux_only
def test_a_large_new_folder_hides_no_other_change(act, corral, ws):
    act(sh("mkdir gen lib; for n in $(seq 60); do touch gen/$n; done; touch lib/a.js z.json"))
    assert "Changed: gen/ (60 files), lib/a.js, z.json" in act.ran.err
    assert "add -C ../" in corral("-C", ws / "lib", "--undo").err
    undone = corral("-C", ws, "--undo").out
    assert "gen/ (60 files)" in undone and "z.json" in undone
