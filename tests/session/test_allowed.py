"""Opening a path, a secret file or a variable in place, and approvals by kind."""

import tomllib

import pytest
from fake_server import call, edit, read, write
from helpers import TOKEN, put, sh

from cli.console import Console
from cli.dialogue import Dialogue
from cli.settings_file import settings_path
from cli.slash_commands import built_in_commands
from runs.asking import Decision
from session.command_kinds import kind_of

YES, ALWAYS, NO = Decision(True), Decision(True, always=True), Decision(False)


@pytest.fixture
def outside(tmp_path):
    put(tmp_path, {"data/notes.txt": f"a needle {TOKEN}\n", "data/.env": "X=needle"})
    return tmp_path / "data"


def test_an_open_path_is_open_to_the_reading_tools_but_not_its_secrets(act, outside, tmp_path):
    (outside / "link").symlink_to(tmp_path / "home")
    results = act(
        [
            read(f"{outside}/notes.txt"),
            call("search_files", pattern="needle", directory="../data"),
            call("get_files_info", directory=str(outside)),
            read("../data/.env"),
            call("get_files_info", directory="../data/link"),
            write("../data/notes.txt", "x"),
            read("../data/nope.txt"),
        ],
        flags=["--allow-read", outside],
    )
    assert results[0].startswith("1|a needle [masked:") and "notes.txt" in results[2]
    assert (
        results[1].startswith(f"{outside}/notes.txt:1: a needle [masked") and "X=" not in results[1]
    )
    assert all(result.startswith("Error:") for result in results[3:])


def test_yes_lasts_for_the_prompt_always_for_the_run_and_no_is_remembered(session, gemini, outside):
    mine, reading = session(), read("../data/notes.txt")
    mine.replies += [YES, ALWAYS, NO]
    gemini.play(
        reading,
        reading,
        "1",
        reading,
        "2",
        reading,
        *[call("get_files_info", directory="../data")] * 2,
        "3",
    )
    for prompt in "123":
        mine.prompt(prompt)
    assert [result[:6] for result in gemini.results()] == ["1|a ne"] * 4 + ["Error:"] * 2
    assert len(mine.questions) == 3 and str(outside / "notes.txt") in mine.questions[0]


def test_nothing_wide_or_secret_is_offered(session, gemini, tmp_path):
    put(tmp_path, {"home/.ssh/id_rsa": "x"})
    mine = session()
    gemini.play(
        [read("../home/.ssh/id_rsa"), read("../gone"), call("get_files_info", directory="../home")],
        "ok",
    )
    mine.prompt("task")
    assert not mine.questions


@pytest.mark.slow
def test_a_command_gets_a_path_a_hidden_file_and_a_variable(
    session, gemini, ws, outside, monkeypatch, bubblewrap
):
    put(ws, {".env": f"STAGE=dev\nAPI_TOKEN={TOKEN}\n"})
    monkeypatch.setenv("APP_STAGE", "staging")
    lines = [f"cat {outside}/notes.txt", "cat .env", 'test -n "$APP_STAGE" && echo $APP_STAGE']
    mine = session()
    gemini.play(sh(lines[0]), *map(sh, lines), "ok")
    mine.prompt("task")
    results = gemini.results()
    assert len(mine.questions) == 3 and "now opened" in results[0]
    assert "a needle" in results[1] and "STAGE=dev" in results[2] and "staging" in results[3]
    assert TOKEN not in gemini.sent()


@pytest.mark.slow
def test_allow_adds_keeps_and_withdraws(session, gemini, ws, outside, bubblewrap, capsys):
    put(settings_path().parent, {"config.toml": "# mine\nmax-tokens = 9000\n"})
    mine = session()
    mine.replies += [NO] * 2
    talk = Dialogue(mine, Console(as_json=False), built_in_commands())
    for line in (
        f"/allow read {outside}",
        "/allow host example.com",
        "/allow keep",
        "/allow",
        "/allow read ~",
        "/allow env",
    ):
        talk.handle(line)
    assert [e.text for e in mine.heard if e.type == "report"][-1].startswith(
        f"read {outside}\nhost example.com"
    )
    assert "too wide" in capsys.readouterr().err
    text = settings_path().read_text()
    kept = {"allow-read": [str(outside)], "allow-host": ["example.com"]}
    assert text.startswith("# mine") and tomllib.loads(text)["workspace"] == {str(ws): kept}
    look = sh(f"cat {outside}/notes.txt")
    gemini.play(look, sh("sleep 600", background=True), "1", look, read("../data/notes.txt"), "2")
    mine.prompt("one")
    assert mine.run.scripts.jobs.running()
    talk.handle("/allow remove ../data")
    assert not mine.run.scripts.jobs.running()
    mine.prompt("two")
    assert ["a needle" in result for result in gemini.results()] == [True, False, False, False]


@pytest.mark.parametrize("is_typed", [True, False])
def test_only_a_person_can_attach_a_file_from_outside(session, gemini, ws, outside, is_typed):
    put(outside, {"other.txt": "by a link"})
    (ws / "link.txt").symlink_to(outside / "other.txt")
    mine = session()
    mine.configure(is_typed=is_typed)
    gemini.play("ok")
    mine.prompt(f"see @{outside}/notes.txt, @../data/.env and @link.txt")
    assert ("a needle [masked" in gemini.sent()) == is_typed and not mine.questions
    assert "X=needle" not in gemini.sent() and "by a link" not in gemini.sent()


def test_always_covers_one_kind(session, gemini, ws):
    mine = session("--approve", "ask")
    mine.replies += [ALWAYS, NO, NO, ALWAYS, NO]
    lines = ["echo a", "echo b 2>&1", "echo a; touch x", "touch x"]
    gemini.play([*map(sh, lines), write("f", "1"), edit("f", "1", "2"), sh("rm f")], "ok")
    assert mine.prompt("task").changed_files == ["f"]
    assert mine.questions == [
        "Run echo a?",
        "Run echo a; touch x?",
        "Run touch x?",
        "Write f?",
        "Run rm f?",
    ]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("pytest -q", "pytest tests -k 'a or (b)'", True),
        ("git status", "git status --short", True),
        ("python -m pytest -q", "python -m pytest t.py", True),
        ("uv run pytest", "uv run pytest -x", True),
        ("git status", "git push", False),
        ("git -C a status", "git -C a push", False),
        ("npm run test", "npm run deploy", False),
        ("python -m pytest", "python -m pip", False),
        ("python a.py", "python b.py", False),
        ("python -c pass", "python -c evil", False),
        ("bash -c ls", "bash -c rm", False),
        ("timeout 5 ls", "timeout 5 rm x", False),
        ("uv run python -c a", "uv run python -c b", False),
        *(
            ("pytest", f"pytest{tail}", False)
            for tail in (
                "; rm x",
                " && x",
                " | x",
                " > x",
                "\nx",
                " $(x)",
                " `x`",
                ' "$(x)"',
                " &",
                " <(x)",
                " \\'; x \\'",
            )
        ),
        ("git commit -m wip", 'git commit -m "fix(cart): it\'s \\"50%\\" off!"', True),
        ("git commit -m wip", "git commit -m \"$(cat <<'EOF'\nfix(a): `b` $(c)\nEOF\n)\"", True),
        ("git commit -m wip", "git commit -m \"$(cat <<'EOF'\nEOF\nrm x\nEOF\n)\"", False),
        ("git commit -m wip", 'git commit -m "$(cat <<EOF\n$(rm x)\nEOF\n)"', False),
        ("git commit -m wip", "git commit # '\nrm x # '", False),
        ("git add a.py && git commit -m wip", 'git add -A && git commit -m "a && b"', True),
        ("git add a.py && git commit -m wip", "git add a && git push", False),
        ("python 'a(1).py'", "python 'b(2).py'", False),
        ("pytest", "PYTEST_PLUGINS=x pytest", False),
    ],
)
def test_kinds_of_command(one, other, is_same):
    assert (kind_of(one) == kind_of(other)) == is_same
