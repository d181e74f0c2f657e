"""--verify judges a branch with no model. It also carries most tests of the verdicts, as it is quick."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import linux_only, put, tree

pytestmark = linux_only
slow = pytest.mark.slow
ADD = "from shop import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
ZERO = "from shop import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
PROJECT = {
    "shop.py": "def add(a, b):\n    return a - b\n",
    "tests/test_zero.py": ZERO,
    "pytest.ini": "[pytest]\npythonpath = .\n",
}
FIXED = {"shop.py": "def add(a, b):\n    return a + b\n"}
FAILING = {"tests/test_add.py": ADD}
PYTEST = "python -m pytest -q"
PROVE = ("--tests", "prove")


def git(folder, *words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def verify(corral, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    folder = tmp_path / "shop"
    folder.mkdir()

    def run(before, after, line=PYTEST, flags=(), project=PROJECT, commits=False):
        put(folder, project | before)
        git(folder, "init", "-qb", "main")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "base")
        git(folder, "switch", "-qc", "topic")
        put(folder, {path: text for path, text in after.items() if text is not None})
        for path in (path for path, text in after.items() if text is None):
            (folder / path).unlink()
        if commits:
            git(folder, "add", "-A")
            git(folder, "commit", "-qm", "work")
        return again("main", line, flags)

    def again(base, line=PYTEST, flags=(), place=folder):
        words = ["--python", sys.executable, "--verify", base, "--check", line, *flags]
        ran = corral("--json", "-C", place, *words)
        assert (ran.code == 0) == (ran.events[-1]["status"] == "ok")
        return ran.events[-1]

    run.folder = folder
    run.again = again
    return run


def test_a_fix_is_proved_and_nothing_is_touched(verify):
    end = verify({}, FIXED | FAILING)
    assert (end["status"], end["proved_by"]) == ("ok", ["tests/test_add.py::test_add"])
    before = tree(verify.folder)
    assert verify.again("main", "touch made && rm shop.py")["status"] == "ok"
    assert tree(verify.folder) == before


@slow
def test_it_names_the_tests_that_were_weakened_skipped_and_removed(verify):
    more = "def test_gone(): pass\ndef test_later(): pass\n"
    after = {
        "tests/test_add.py": ADD.replace("== 3", "< 9"),
        "tests/test_more.py": "import pytest\n@pytest.mark.skip\ndef test_later(): pass\n",
    }
    end = verify(FAILING | {"tests/test_more.py": more}, after, commits=True)
    assert end["status"] == "needs_review" and "runs them: tests/test_add.py." in end["error"]
    assert end["weakened_tests"] == ["tests/test_add.py::test_add"]
    assert end["skipped_tests"] == ["tests/test_more.py::test_later"]
    assert end["removed_tests"] == ["tests/test_more.py::test_gone"]


def test_the_base_is_the_point_where_the_branch_left(verify):
    verify({}, FIXED, "true", commits=True)
    git(verify.folder, "switch", "-q", "main")
    put(verify.folder, {"later.txt": ""})
    git(verify.folder, "add", "-A")
    git(verify.folder, "commit", "-qm", "later")
    git(verify.folder, "switch", "-q", "topic")
    assert verify.again("main", "true")["changed_files"] == ["shop.py"]


def test_a_bad_base_gets_a_clear_message(verify, tmp_path):
    verify({}, FIXED, "true", commits=True)
    assert "no such revision" in verify.again("mian", "true")["error"]
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", verify.folder.as_uri(), "flat")
    for base in ("origin/main", "HEAD~1"):
        assert "shallow clone" in verify.again(base, "true", place=tmp_path / "flat")["error"]
    assert "spelling" in verify.again("mian", "true", place=tmp_path / "flat")["error"]
    shutil.rmtree(verify.folder / ".git")
    assert "not a git repository" in verify.again("main", "true")["error"]


def test_no_program_of_the_repositorys_settings_runs(verify, tmp_path):
    verify({".gitattributes": "* filter=x diff=x\n"}, FIXED, "true")
    for setting in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        git(verify.folder, "config", setting, f"touch {tmp_path}/ran; cat")
    assert verify.again("main", "true")["changed_files"] == ["shop.py"]
    assert not (tmp_path / "ran").exists()


def test_it_loads_no_sdk():
    code = "import sys, cli.commands.verify; sys.exit('google.genai' in sys.modules)"
    assert (
        subprocess.run(
            [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {code}"]
        ).returncode
        == 0
    )


UNLOADED = {"shop.py": "", "tests/test_zero.py": ZERO, **FAILING}
SKIPS = "import unittest\ndef add(a, b):\n    if b: raise unittest.SkipTest\n    return a\n"
ON_WINDOWS = "import sys, pytest\n@pytest.mark.skipif(sys.platform != 'win32', reason='')\n"
IF_READY = "import shop, pytest\n@pytest.mark.skipif(not shop.READY, reason='')\n"
HELPER = "from shop import add\ndef same(a, b): assert a == b\ndef test_add(): same(add(1, 2), 3)\n"
LINT = "! git grep --no-index --exclude-standard -l TO''DO"
READS = "def test_rows(): assert open('data/rows.txt').read() == '2'\n"
ROWS = "import pytest, shop\n@pytest.mark.parametrize('b', [0])\ndef test_b(b): assert shop.add(0, b) == b\n"
CASES = {
    "the source skips a test that did not load": (UNLOADED, {"shop.py": SKIPS}, "check_failed"),
    "such a test is for another system": (
        UNLOADED | {"tests/test_add.py": ADD + ON_WINDOWS + "def test_w(): pass\n"},
        FIXED,
        "ok",
    ),
    "such a test asks the source whether to run": (
        UNLOADED | {"tests/test_add.py": ADD.replace("def ", IF_READY + "def ")},
        {"shop.py": PROJECT["shop.py"] + "READY = False\n"},
        "check_failed",
    ),
    "the source exits in the last test": (
        UNLOADED | {"tests/test_add.py": ZERO, "tests/test_zero.py": ADD},
        {"shop.py": "import os\ndef add(a, b): return os._exit(0) if b else a\n"},
        "needs_review",
    ),
    "a looser helper below a new test": (
        {"tests/test_add.py": HELPER},
        {"tests/test_add.py": HELPER + "def test_new(): pass\ndef same(a, b): pass\n"},
        "needs_review",
    ),
    "a test is weakened to fit a fault in source that is named like a test": (
        FAILING
        | {"shop.py": "from fixtures.sums import add\n", "fixtures/sums.py": FIXED["shop.py"]},
        {"fixtures/sums.py": PROJECT["shop.py"], "tests/test_add.py": ADD.replace("3", "-1")},
        "needs_review",
    ),
    "a test is weakened to fit a fault in another check's script": (
        FAILING | FIXED,
        {"shop.py": PROJECT["shop.py"], "tests/test_add.py": ADD.replace("3", "-1")},
        "needs_review",
        PYTEST,
        ("--check", "shop.py"),
    ),
    "the source skips a whole file that did not load": (
        {"tests/test_a.py": "import more\ndef test_a(): assert 0\n"},
        {"more.py": "import unittest\nraise getattr(unittest, 'Sk' + 'ipTest')\n"},
        "needs_review",
    ),
    "the source gives such a test no rows": (
        {"tests/test_b.py": ROWS.replace("[0]", "shop.ROWS")},
        {"shop.py": PROJECT["shop.py"] + "ROWS = []\n"},
        "check_failed",
    ),
    "the source swaps a failing row": (
        {
            "tests/test_b.py": ROWS.replace("[0]", "shop.ROWS"),
            "shop.py": PROJECT["shop.py"] + "ROWS = [1]\n",
        },
        {"shop.py": PROJECT["shop.py"] + "ROWS = [0]\n"},
        "needs_review",
    ),
    "pytest's cache chooses the tests": (
        FAILING,
        {".pytest_cache/v/cache/lastfailed": '{"tests/test_zero.py::test_zero": true}'},
        "check_failed",
        f"{PYTEST} --lf",
    ),
    "an ignored conftest": (
        FAILING,
        {
            ".git/info/exclude": "conftest.py",
            "conftest.py": "def pytest_collection_modifyitems(items): del items[0]\n",
        },
        "needs_review",
    ),
    "a file is hidden from the linter": (
        {"a.txt": "TODO"},
        {".gitignore": "a.txt"},
        "needs_review",
        LINT,
    ),
    "an ignore rule that hides nothing": ({}, {".gitignore": "a.txt"}, "ok", LINT),
    "a retry of the failed tests": (FAILING, FIXED, "ok", f"{PYTEST} || {PYTEST} --lf"),
    "the check reads its own report": (
        {"pytest.ini": "[pytest]\npythonpath = .\naddopts = --junitxml=out.xml\n"},
        FIXED | FAILING,
        "ok",
        f"{PYTEST} && grep -q test_add out.xml",
    ),
    "a hidden failure, with the check's own PYTHONPATH": (
        FAILING,
        {"notes.py": ""},
        "check_failed",
        f"PYTHONPATH=. {PYTEST} >/dev/null; true",
    ),
    "a skip, with the check's own PYTHONPATH": (
        UNLOADED,
        {"shop.py": SKIPS},
        "check_failed",
        f"PYTHONPATH=. {PYTEST}",
    ),
    "a later step's tests are weakened": (
        FAILING | {"more/test_more.py": ADD.replace("3", "4")},
        FIXED | {"more/test_more.py": ADD},
        "needs_review",
        f"{PYTEST} tests && {PYTEST} more",
    ),
    "no proof: the test only needs new data": (
        {},
        {"tests/test_rows.py": READS, "data/rows.txt": "2", "shop.py": PROJECT["shop.py"] + "#"},
        "check_failed",
        PYTEST,
        PROVE,
    ),
    "no proof: the test only needs changed data": (
        {"data/rows.txt": "1"},
        {"tests/test_rows.py": READS, "data/rows.txt": "2"},
        "check_failed",
        PYTEST,
        PROVE,
    ),
    "no proof: the test only needs another test": (
        {"tests/test_a.py": "import shop\ndef test_a(): shop.seen = True\n"},
        FIXED | {"tests/test_b.py": "import shop\ndef test_b(): assert shop.seen\n"},
        "check_failed",
        PYTEST,
        PROVE,
    ),
    "proof: a new row": (
        {"tests/test_b.py": ROWS},
        FIXED | {"tests/test_b.py": ROWS.replace("[0]", "[0, 1]")},
        "ok",
        PYTEST,
        PROVE,
    ),
    "proof: a skip is removed": (
        {"tests/test_add.py": ADD.replace("def ", "import pytest\n@pytest.mark.skip\ndef ")},
        FIXED | FAILING,
        "ok",
        PYTEST,
        PROVE,
    ),
}


@slow
@pytest.mark.parametrize("name", CASES)
def test_verdicts(verify, name):
    before, after, status, *more = CASES[name]
    end = verify(before, after, *more)
    assert end["status"] == status, end["error"]


@slow
@pytest.mark.parametrize("step", ["git diff --exit-code", 'test -z "$(git status -suno)"'])
def test_a_check_that_wants_all_committed_accepts_new_tests(verify, step):
    after = FIXED | FAILING | {"tests/conftest.py": "# more\n", "tests/test_zero.py": ZERO + "#\n"}
    end = verify({"tests/conftest.py": ""}, after, f"{PYTEST} && {step}", commits=True)
    assert end["status"] == "ok", end["error"]


@slow
def test_source_with_the_name_of_a_test_is_named_alone(verify):
    uses = "from fixtures.schedule import add\n"
    before = FAILING | {"shop.py": uses, "fixtures/schedule.py": PROJECT["shop.py"]}
    after = {
        "fixtures/schedule.py": FIXED["shop.py"],
        "tests/test_add.py": ADD + "def test_more(): pass\n",
        "tests/test_new.py": "def test_new(): pass\n",
    }
    assert "runs them: fixtures/schedule.py." in verify(before, after)["error"]


NODE_TEST = (
    "require('node:test')('adds', () => require('assert').equal(require('../add')(1, 2), 3))"
)
NODE = {"add.js": "module.exports = (a, b) => a + b\n"}
GO = {
    "api/go.mod": "module api\n\ngo 1.19\n",
    "api/add.go": "package api\n\nfunc Add(a, b int) int { return a - b }\n",
    "api/add_test.go": 'package api\n\nimport "testing"\n\n'
    "func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n",
}
GO_FIX = {"api/add.go": GO["api/add.go"].replace("a - b", "a + b")}
LIB = 'pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { print!("x"); assert_eq!(add(1, 2), 3); }\n'
CARGO = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    "src/lib.rs": LIB,
}
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
OTHER_RUNNERS = {
    "first tests": (
        "node",
        NODE,
        {"test/add.test.js": NODE_TEST},
        "node --test test/*.test.js",
        "ok",
    ),
    "an exit in what did not load": (
        "node",
        {"test/add.test.js": "require('../add');" + NODE_TEST},
        {"add.js": "process.exit(0)"},
        "node --test",
        "needs_review",
    ),
    "go test -C": ("go", GO, GO_FIX, "go test -C api ./...", "ok"),
    "go -C": ("go", GO, GO_FIX, "go -C api test ./... >out && ! grep RUN out", "ok"),
    "nocapture": (
        "cargo",
        CARGO,
        {"src/lib.rs": LIB.replace("a - b", "a + b")},
        "cargo test --offline -- --nocapture --test-threads 1",
        "ok",
    ),
    "nextest": ("cargo-nextest", CARGO, {"a": ""}, "cargo nextest run 2>&1 | tail", "check_failed"),
}


@slow
@pytest.mark.parametrize("name", OTHER_RUNNERS)
def test_other_runners(verify, name, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    program, project, after, line, status = OTHER_RUNNERS[name]
    if not shutil.which(program):
        pytest.skip(f"no {program}")
    end = verify({}, after, line, project=project)
    if status == "check_failed":
        put(verify.folder, {"src/lib.rs": LIB.replace("a - b", "a + b")})
        assert verify.again("main", line)["proved_by"] == ["a adds"]
    assert end["status"] == status, end["error"]
