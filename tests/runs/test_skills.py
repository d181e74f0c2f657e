"""Skills: the catalogue, the instructions on demand, /NAME, and the user's own under confinement."""

import json
from pathlib import Path

import pytest
from fake_hosted import whole
from fake_server import call, read, write
from helpers import TOKEN, commit, linux_only, put, sh, tree

import config
from cli.slash_commands import skill_commands
from runs.instructions.skills_on_disk import find_skills


def skill(name, body="Do it twice.", header=None):
    header = f"name: {name}\ndescription: For {name} work" if header is None else header
    return f"---\n{header}\n---\n{body}\n"


def use(name, **more):
    return call("read_skill", name=name, **more)


def test_the_catalogue_comes_first_and_the_body_on_demand(act, gemini, ws):
    put(ws, {".agents/skills/pdf/SKILL.md": skill("pdf", f"Use {TOKEN} twice.")})
    put(ws, {".agents/skills/pdf/notes/forms.md": "On forms", ".agents/skills/pdf/.env": "A=1"})
    files = ["notes/forms.md", ".", ".env", "../../../x", "gone"]
    body, again, unknown, page, listing, *refused = act(
        [use("pdf"), use("pdf"), use("pfd"), *(use("pdf", file_path=f) for f in files)]
    )
    assert "- pdf: For pdf work" in gemini.system_prompt() and "twice" not in json.dumps(
        gemini.requests[0]
    )
    assert "twice." in body and ".agents/skills/pdf" in body and TOKEN not in gemini.sent()
    assert "already have" in again and "The skills are: pdf" in unknown
    assert page == "On forms" and "notes/" in listing
    assert [each[:6] for each in refused] == ["Error:"] * 3


def test_the_classic_set_stays_as_it_is(corral, gemini, ws):
    put(ws, {".agents/skills/pdf/SKILL.md": skill("pdf")})
    gemini.play("done")
    assert corral("task").code == 0 and "pdf" not in gemini.sent() and len(gemini.tool_names()) == 4


@pytest.mark.parametrize(
    ("text", "name", "description"),
    [
        (
            skill("", header="name: a\ndescription: Use when: it's asked"),
            "a",
            "Use when: it's asked",
        ),
        (
            skill("", header="description: >-\n  Two\n  lines\nmetadata: {a: [1]}"),
            "folder",
            "Two lines",
        ),
        (skill("", header='name: Not A Name\ndescription: "a\\e[2J"'), "folder", "a\\x1b[2J"),
        (skill("", header="name: 2048\ndescription: yes"), "2048", "yes"),
        (skill("a").replace("\n", "\r\n").encode("utf-8-sig"), "a", "For a work"),
        (skill("a").encode("utf-16"), "a", "For a work"),
    ],
    ids=range(6),
)
def test_headers_as_people_write_them(ws, text, name, description):
    put(ws, {".claude/skills/group/folder/SKILL.md": text})
    found = find_skills(ws)
    assert [each[:2] for each in found.skills.values()] == [
        (name, description)
    ] and not found.notices


def test_the_nearest_skill_wins(ws):
    commit(
        ws,
        {
            f"{place}/SKILL.md": skill(place[-1])
            for place in (".agents/skills/a", ".agents/skills/b", "sub/.claude/skills/a")
        },
    )
    put(
        Path.home(),
        {".claude/skills/b/SKILL.md": skill("b"), ".config/corral/skills/c/SKILL.md": skill("c")},
    )
    folders = [each.folder for each in find_skills(ws / "sub").skills.values()]
    assert folders == [
        ws / "sub/.claude/skills/a",
        ws / ".agents/skills/b",
        Path.home() / ".config/corral/skills/c",
    ]


@linux_only
def test_each_broken_skill_gets_one_notice(act, gemini, ws, tmp_path):
    broken = {
        "bare": "Words",
        "mute": skill("", header="name: a"),
        "binary": b"\0\1\2\3",
        "huge": skill("huge", "x" * 2**20),
    }
    put(
        ws,
        {
            f".agents/skills/{name}/SKILL.md": text
            for name, text in (broken | {"good": skill("good")}).items()
        },
    )
    put(
        tmp_path, {"private/SKILL.md": skill("private"), "calculator/.ssh/key.md": skill("private")}
    )
    shelf = ws / ".agents/skills"
    (shelf / "outside").symlink_to(tmp_path / "private")
    for name, target in {
        "file": tmp_path / "private/SKILL.md",
        "secret": ws / ".ssh/key.md",
        "loop": "SKILL.md",
    }.items():
        (shelf / name).mkdir()
        (shelf / name / "SKILL.md").symlink_to(target)
    act(use("good"))
    named = [line.split()[2].rpartition("/")[2] for line in act.ran.err.splitlines()]
    assert named == sorted([*broken, "outside", "file", "secret", "loop"])
    assert "- good:" in gemini.system_prompt() and "For private work" not in gemini.sent()


@linux_only
def test_a_command_cannot_point_a_known_skill_at_other_files(act, ws, tmp_path):
    put(
        tmp_path,
        {
            "calculator/.agents/skills/a/SKILL.md": skill("a"),
            "private/SKILL.md": skill("a", "private words"),
        },
    )
    swap = sh(f"rm -r .agents/skills/a && ln -s {tmp_path}/private .agents/skills/a")
    _, *results = act(swap, [use("a"), use("a", file_path="./SKILL.md")])
    assert [each[:6] for each in results] == ["Error:"] * 2


@pytest.mark.slow
def test_the_users_own_can_be_read_and_run_but_not_changed(level, act, ws, tmp_path):
    folder, linked = Path.home() / ".claude/skills/mine", tmp_path / "dotfiles/linked"
    put(folder, {"SKILL.md": skill("mine"), "run.sh": "echo ran > out.txt; cat out.txt"})
    put(
        linked,
        {"SKILL.md": skill("linked"), "run.sh": "echo linked ran", "../other": "private words"},
    )
    put(Path.home(), {".claude/other": "private words"})
    (folder.parent / "linked").symlink_to(linked)
    (ws / ".agents/skills").mkdir(parents=True)
    (ws / ".agents/skills/mine").symlink_to(folder)  # as installers of skills do
    before = tree(folder)
    body, ran, changed, wrote = act(
        [
            use("mine"),
            sh(f"sh ~/.claude/skills/mine/run.sh && sh {linked}/run.sh"),
            sh(f"cat {linked}/../other {folder}/../../other; echo x >> {folder}/run.sh"),
            write(f"{folder}/run.sh", "x"),
        ]
    )
    assert str(folder) in body and ran == "ran\nlinked ran\n"
    assert "exited with code" in changed and "private words" not in changed
    assert wrote.startswith("Error:") and tree(folder) == before
    assert "is not used" not in act.ran.err


def test_slash_name_and_who_may_call_a_skill(corral, gemini, ws):
    ship = skill("", "Ship $ARGUMENTS.", "description: Ships\ndisable-model-invocation: true")
    lore = skill("", header="description: Lore\nuser-invocable: false")
    put(ws, {".agents/skills/ship/SKILL.md": ship, ".agents/skills/lore/SKILL.md": lore})
    assert list(skill_commands(ws)) == ["/ship"]
    gemini.play(use("ship"), "done", "done")
    corral("-C", ws, "/shipping is slow")
    assert "no skill" in gemini.results()[0] and "Ships" not in gemini.system_prompt()
    assert corral("-C", ws, "/ship version 2").code == 0
    note, prompt = (turn["parts"][0]["text"] for turn in gemini.requests[-1]["contents"])
    assert "Ship version 2." in note and prompt == "/ship version 2"


@pytest.mark.slow
def test_instructions_outlast_summaries_and_a_resume(corral, ollama, ws):
    put(
        ws,
        {
            ".agents/skills/a/SKILL.md": skill("a", "Always add a banana. " * 20),
            "a.py": "rate = amount * 2\n" * 70,
        },
    )
    ollama.context = 4096
    ollama.complaint = lambda body: None if "tools" in body else whole({"content": "I read."})
    reads = [read("a.py", offset=n) for n in range(30)]
    for steps, words in (([use("a"), *reads], ["task"]), (reads, ["--continue", "more"])):
        ollama.play(*steps, "done")
        ran = corral("-C", ws, *ollama.flags, "--json", "--max-iterations", 99, *words)
        assert ran.code == 0 and any(event["type"] == "compact" for event in ran.events)
        assert json.dumps(ollama.requests[-1]).count("Always add a banana.") == 20


def test_what_does_not_fit_is_cut_aloud(act, gemini, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_SKILL_CATALOGUE_CHARS", 130)
    monkeypatch.setattr(config, "MAX_SKILL_CHARS", 100)
    monkeypatch.setattr(config, "MAX_KEPT_SKILLS_CHARS", 400)
    body = "\n".join(f"Step {n:04}" for n in range(20))
    put(
        ws,
        {
            f".agents/skills/{n}/SKILL.md": skill(n, body, "description: " + "word " * 40)
            for n in "abc"
        },
    )
    first, rest, _ = act([use("a"), use("a", file_path="SKILL.md", start_line=14), use("b")])
    assert "Step 0009" in first and "start_line=14]" in first and rest.startswith("Step 0010")
    for words in (
        "only 50 characters",
        "hear of these skills: c.",
        "a is long",
        "may now replace the skill a",
    ):
        assert words in act.ran.err


def test_a_skill_that_was_written_for_another_agent_on_another_system(act, gemini, ws):
    header = "name: My Skill\ndescription: Fix issue #12\n  in C# code\nuser-invocable: no"
    body = "Run ${CLAUDE_SKILL_DIR}/a.sh, and see Notes/FORMS.md"
    put(ws / ".claude/skills", {"My Skill/SKILL.md": skill("", body, header)})
    put(ws / ".claude/skills", {"My Skill/notes/forms.md": "On forms", "b/skill.md": skill("b")})
    told, page = act([use("my-skill"), use("my-skill", file_path="Notes/FORMS.md")])
    assert "- my-skill: Fix issue #12 in C# code\n" in gemini.system_prompt()
    assert "Run .claude/skills/My Skill/a.sh" in told and page == "On forms"
    found = find_skills(ws)
    assert not found.skills["my-skill"].is_for_person
    assert "b" in found.skills or "no file named SKILL.md" in act.ran.err  # by the file system
