"""What can be tested of Seatbelt without a Mac. test_confinement.py tries the real one on a Mac."""

import os
import re
import sys
from pathlib import Path

import pytest
from helpers import put, sh

import config
from sandbox import places, seatbelt
from sandbox.choice import strongest_sandbox
from sandbox.commands import Commands
from sandbox.options import CommandOptions
from sandbox.policy import Policy
from sandbox.seatbelt import local_ports
from sandbox.seatbelt.profile import Ports, Profile
from sandbox.trial import ATTEMPTS, Findings
from workspace.gate import Gate
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_file, is_secret_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

# Stands in for sandbox-exec. It confines nothing, and says so in a variable.
NO_CONFINEMENT = '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; WRAPPED=1 exec "$@"\n'
NETSTAT = """Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.6379               *.*                    LISTEN
tcp46      0      0  *.3000                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.50111        127.0.0.1.5432         ESTABLISHED
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def install(text=NO_CONFINEMENT, passes_trial=False):
        put(tmp_path, {"sandbox-exec": text})
        (tmp_path / "sandbox-exec").chmod(0o755)
        monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
        monkeypatch.setattr(config, "SANDBOX_LEVELS", ("seatbelt",))
        if passes_trial:
            passed = Findings(dict.fromkeys(ATTEMPTS, False), [], "")
            monkeypatch.setattr(seatbelt, "run_trial", lambda run: passed)

    return install


def rules_of(policy, ports=Ports()):  # noqa: B008
    """Each rule on one line, with the paths in place of their parameters."""
    profile = Profile(policy, ports, may_check_certificates=False)
    paths = {name: path for path, name in profile.parameters.items()}
    text = re.sub(r'\(param "(\w+)"\)', lambda found: paths[found[1]], profile.text)
    return text.replace("\n  ", " ").splitlines()


def test_no_path_becomes_part_of_the_profiles_text(tmp_path):
    odd = f'{tmp_path}/a") (allow default) ;\\ é=\n' + "x" * 200
    policy = Policy(tmp_path, tmp_path, [odd], [odd], [f"{odd}/.git"], {f"{odd}/.env": ""})
    profile = Profile(policy, Ports(), may_check_certificates=True)
    assert "allow default" not in profile.text and str(tmp_path) not in profile.text
    assert profile.text.count("(") == profile.text.count(")")
    assert f"-D{profile.parameters[odd]}={odd}" in profile.arguments()
    assert set(re.findall(r'\(param "(\w+)"\)', profile.text)) == set(profile.parameters.values())


def test_guards_come_after_all_that_opens_and_cover_the_folders_above(ws):
    rules = rules_of(Policy(ws, ws, [], [str(ws)], [f"{ws}/a/b/.git"], {f"{ws}/c/.env": ""}))
    last_allowing = max(n for n, rule in enumerate(rules) if rule.startswith("(allow"))
    writing, moving, reading, _ = rules[last_allowing + 1 :]
    assert writing == f"(deny file-write* file-link (subpath {ws}/a/b/.git) (subpath {ws}/c/.env))"
    assert re.findall(r"literal ([^)]+)", moving) == [f"{ws}", f"{ws}/a", f"{ws}/a/b", f"{ws}/c"]
    assert reading.endswith(f"(with errno ENOENT) (subpath {ws}/c/.env))")


def test_an_open_place_is_named_by_its_real_path_and_can_be_walked_to(tmp_path):
    put(tmp_path, {"private/tools/bin/tool": ""})
    (tmp_path / "tools").symlink_to("private/tools")
    rules = rules_of(Policy(tmp_path, tmp_path, [f"{tmp_path}/tools/bin"]))
    assert f"(allow file-read* file-test-existence (subpath {tmp_path}/private/tools/bin))" in rules
    (walking,) = (rule for rule in rules if f"(literal {tmp_path})" in rule)
    assert walking.startswith("(allow file-read-metadata file-test-existence (")
    for step in ("tools", "private", "private/tools"):
        assert f"(literal {tmp_path}/{step})" in walking
    assert not any(rule.startswith("(allow file-write*") for rule in rules)  # it would cover all


def test_the_users_ports_are_closed_and_all_are_if_they_are_unknown(ws):
    def outbound(ports):
        return [rule for rule in rules_of(Policy(ws, ws), ports) if "network-outbound" in rule]

    allowed = '(allow network-outbound (remote tcp "localhost:5432"))'
    assert outbound(Ports([5432], closed=None)) == [allowed]
    assert outbound(Ports([5432], closed=[5432, 6379])) == [
        allowed,
        '(allow network-outbound (remote tcp "localhost:*"))',
        '(deny network-outbound (remote tcp "localhost:6379"))',
    ]


def test_a_jobs_port_is_not_taken_for_the_users(monkeypatch):
    outputs = {
        "netstat": NETSTAT,
        "ps": f" 70 {os.getpid()}\n 71 70\n 90 1\n",
        "lsof": "p71\nf5\nn*:3000\np90\nf7\nn127.0.0.1:5432\n",
    }
    monkeypatch.setattr(local_ports, "_output_of", lambda words: outputs[Path(words[0]).name])
    monkeypatch.setattr(local_ports, "_session_of", {71: 70, 90: 90}.get)
    assert local_ports.ports_of_others(has_jobs=False) == {3000, 5432, 6379}
    assert local_ports.ports_of_others(has_jobs=True) == {5432, 6379}
    outputs["netstat"] = ""
    assert local_ports.ports_of_others(has_jobs=False) is None


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (NO_CONFINEMENT, "a command could read a secret file"),
        ("#!/bin/sh\necho unbound variable >&2; exit 65\n", "Python did not start"),
    ],
    ids=["confines nothing", "refuses the profile"],
)
def test_after_a_failed_trial_corral_asks_and_says_why(corral, gemini, ws, stand_in, program, why):
    stand_in(program)
    gemini.play(sh("touch ran"), "done")
    ran = corral("-C", str(ws), "task")
    assert not (ws / "ran").exists()
    assert "Seatbelt failed its trial" in ran.err and why in ran.err


def test_a_pass_is_remembered_until_corral_changes(ws, tmp_path, stand_in, monkeypatch):
    stand_in(passes_trial=True)
    assert strongest_sandbox(ws, tmp_path).name == "seatbelt"
    monkeypatch.setattr(seatbelt, "run_trial", lambda run: Findings({}, [], ""))
    assert strongest_sandbox(ws, tmp_path).name == "seatbelt"
    monkeypatch.setattr(config, "VERSION", "next")
    assert strongest_sandbox(ws, tmp_path).name == "none"


@pytest.mark.parametrize(
    ("error", "answer", "options", "runs_again"),
    [
        ("Operation not permitted", True, {}, True),
        ("Operation not permitted", False, {}, False),
        ("Operation not permitted", True, {"sandbox": "require"}, False),
        ("1 test failed", True, {}, False),
    ],
)
@pytest.mark.slow
def test_a_broken_command_runs_again_only_with_a_yes(
    ws, stand_in, error, answer, options, runs_again
):
    stand_in(passes_trial=True)
    gate = Gate()
    gate.approve_second_run = lambda command: answer
    line = f'[ -z "$WRAPPED" ] || {{ echo {error}; exit 1; }}; touch unconfined'
    outcome = Commands(CommandOptions(**options)).run(ws, line, gate, lambda seconds: seconds)
    assert ((ws / "unconfined").exists(), outcome.code == 0) == (runs_again, runs_again)


def test_mktemp_makes_its_files_in_the_private_folder(ws, stand_in):
    stand_in(passes_trial=True)
    line = 'echo $TMPDIR; command -v mktemp; mktemp; mktemp -d -t name; mktemp "$PWD/own.XXXX"'
    outcome = Commands().run(ws, line, Gate(), lambda seconds: seconds)
    private, program, file, folder, own = outcome.stdout.text(2000, Masker({})).split()
    assert not program.startswith("/usr/") and own.startswith(f"{ws}/own.")
    assert file.startswith(f"{private}/tmp.") and folder.startswith(f"{private}/name.")


@pytest.mark.parametrize(
    "name", ["\u017fecrets.json", "SECRET\u017f.JSON", ".e\u200cnv", "id_r\u017fa"]
)
def test_another_spelling_of_a_secret_files_name_is_secret(ws, name):
    assert is_secret_file(str(ws / name))
    assert is_secret_folder(".\u017f\u017fh") and is_secret_folder(".\u00dfh")


def test_another_spelling_of_a_folder_is_the_same_folder_on_a_mac(tmp_path, monkeypatch):
    home = Path.home()
    (tmp_path / "elsewhere").mkdir()
    home.mkdir(exist_ok=True)
    (home / "Library").symlink_to(tmp_path / "elsewhere")  # as /tmp leads to /private/tmp
    assert places.is_too_wide(tmp_path / "elsewhere")
    monkeypatch.setattr(places, "sys", type("Mac", (), {"platform": "darwin"}))
    assert places.is_within("/users/JOSE\u0301/x", ["/Users/jos\u00e9"])
    assert places.is_too_wide(str(home).upper())
