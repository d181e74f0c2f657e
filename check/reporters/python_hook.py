"""Each Python of a check loads this as `sitecustomize`. It must also run on old Pythons."""

import atexit
import os
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any

# It is taken out of the environment while tests run. So a runner that a test starts is not
# reported, as its tests may be meant to fail.
VARIABLE = "CORRAL_REPORTS"
FOLDER = os.environ.get(VARIABLE, "")
IS_LISTING = "CORRAL_LISTING" in os.environ
FOCUS = [path for path in os.environ.get("CORRAL_FOCUS", "").split("\n") if path]


class Rows:
    """One run's results. Tests may patch open() or json, so both are taken before any test runs."""

    def __init__(self, runner: str, is_retry: bool = False) -> None:
        from json import dumps

        self.dumps = dumps
        self.file = open(f"{FOLDER}/{os.getpid()}-{id(self)}.rows", "ab", 0)  # noqa: SIM115
        self.add(runner=runner, is_retry=is_retry)

    def add(self, **row: object) -> None:
        self.file.write(self.dumps(row).encode() + b"\n")


def main_file() -> str:
    return getattr(sys.modules["__main__"], "__file__", None) or "".join(sys.argv[:1])


def report_program() -> None:
    try:
        with open(f"{FOLDER}/{os.getpid()}.programs", "ab") as file:
            file.write(os.fsencode(os.path.abspath(main_file())) + b"\n")
    except OSError:  # it has outlived the check
        pass


def files_in(traceback: "Any") -> "list[str]":
    files = []
    while traceback:
        files.append(os.path.abspath(traceback.tb_frame.f_code.co_filename))
        traceback = traceback.tb_next
    return files


class PytestListener:
    """A plugin. It adds no option, no output and no file."""

    def __init__(self, config: "Any") -> None:
        self.config = config
        self.rows: Rows | None = None
        self.raised_in: dict[str, list[str]] = {}

    def pytest_sessionstart(self) -> None:
        if not os.environ.pop(VARIABLE, ""):
            return
        option = self.config.option
        self.rows = Rows("pytest", is_retry=bool(getattr(option, "lf", False)))
        if IS_LISTING:
            option.continue_on_collection_errors = True
            option.maxfail = 0

    def pytest_unconfigure(self) -> None:
        if self.rows:
            self.rows.file.close()
            os.environ[VARIABLE] = FOLDER

    def pytest_ignore_collect(self, collection_path: "Any") -> "bool | None":
        if not (self.rows and FOCUS and collection_path.is_file()):
            return None
        is_wanted = str(collection_path) in FOCUS or collection_path.name == "__init__.py"
        return None if is_wanted else True

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.passed:
            self.note(report.nodeid, "broken" if report.failed else "skipped")

    def pytest_collection_finish(self, session: "Any") -> None:
        if not self.config.option.collectonly:
            for item in session.items:
                self.note(item.nodeid, "unfinished")

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self.note(report.nodeid, report.outcome)

    def pytest_runtest_makereport(self, item: "Any", call: "Any") -> None:
        if call.excinfo:
            self.raised_in[item.nodeid] = files_in(call.excinfo.tb)

    def note(self, node: str, status: str) -> None:
        if not self.rows:
            return
        name, bracket, parameters = node.partition("[")
        group, _, title = name.rpartition("::") if "::" in name else (node, "", "")
        root = str(getattr(self.config, "rootpath", None) or self.config.rootdir)
        self.rows.add(
            group=group,
            title=title and title + bracket + parameters,
            status=status,
            file=os.path.join(root, group.partition("::")[0]),
            raised_in=self.raised_in.get(node, []) if status == "skipped" else [],
        )


def watch_pytest() -> None:
    __import__("_pytest.config")
    config = getattr(sys.modules["_pytest.config"], "Config", None)
    if config is None or hasattr(config, "corral_parse"):
        return
    if not hasattr(config, "get_verbosity"):  # before pytest 8, that hook may have other arguments
        del PytestListener.pytest_ignore_collect

    def parse(self: "Any", *arguments: object, **named: object) -> object:
        if VARIABLE in os.environ:
            self.pluginmanager.register(PytestListener(self))
        result = self.corral_parse(*arguments, **named)
        if VARIABLE in os.environ and getattr(self.option, "lf", False):
            # Then pytest's cache chooses the tests, and anyone can write to that.
            if IS_LISTING:
                self.option.lf = False
            else:
                open(f"{FOLDER}/{os.getpid()}.partial", "w").close()
        return result

    config.corral_parse = config.parse
    config.parse = parse


def tests_in(suite: "Any") -> "list[Any]":
    is_suite = hasattr(suite, "__iter__")
    return [test for part in suite for test in tests_in(part)] if is_suite else [suite]


def note_unittest(rows: Rows, test: "Any", status: str, raised_in: "list[str]") -> None:
    test = getattr(test, "test_case", test)  # a subtest counts for its test
    module = type(test).__module__
    name = test.id().replace("__main__", os.path.splitext(os.path.basename(main_file()))[0])
    if module.startswith("unittest.") and not hasattr(test, "_testFunc"):
        # It stands for a module that did not load, or for a class whose setUpClass failed.
        group = name.partition("(")[2].rstrip(")") or test._testMethodName
        status = "broken" if status == "failed" else status
        if status in ("broken", "skipped"):
            rows.add(group=group, title="", status=status)
        return
    group, _, title = name.partition(" ")[0].rpartition(".")
    file = os.path.abspath(getattr(sys.modules.get(module), "__file__", None) or "")
    rows.add(group=group, title=title, status=status, file=file, raised_in=raised_in)


def watch_unittest() -> None:
    __import__("unittest.runner")
    runner = sys.modules["unittest.runner"].TextTestRunner
    result = sys.modules["unittest.result"].TestResult
    run = runner.run
    start = result.startTest
    skip = result.addSkip

    def note_start(self: object, test: "Any") -> None:
        vars(self).setdefault("corral_started", []).append(test)
        start(self, test)

    def note_skip(self: object, test: "Any", reason: str) -> None:
        vars(self).setdefault("corral_raised", {})[test.id()] = files_in(sys.exc_info()[2])
        skip(self, test, reason)

    def run_and_report(self: "Any", suite: object) -> object:
        if not os.environ.pop(VARIABLE, ""):
            return run(self, suite)
        rows = Rows("unittest")
        if IS_LISTING:
            self.failfast = False
        for test in tests_in(suite):
            note_unittest(rows, test, "unfinished", [])
        outcome = run(self, suite)
        os.environ[VARIABLE] = FOLDER
        for test in getattr(outcome, "corral_started", []):
            note_unittest(rows, test, "passed", [])
        for test, _ in outcome.skipped + outcome.expectedFailures:
            raised_in = getattr(outcome, "corral_raised", {}).get(test.id(), [])
            note_unittest(rows, test, "skipped", raised_in)
        for test, _ in outcome.failures + outcome.errors:
            note_unittest(rows, test, "failed", [])
        rows.file.close()
        return outcome

    runner.run = run_and_report
    result.startTest = note_start
    result.addSkip = note_skip


class ImportWatcher:
    """Waits until a runner is imported, as importing it here would slow every Python."""

    def __init__(self) -> None:
        self.waiting = {"unittest.main": watch_unittest, "_pytest.main": watch_pytest}

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self.waiting:
            self.waiting.pop(name)()


def load_the_real_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    this = sys.modules.pop("sitecustomize")
    sys.path[:] = [folder for folder in sys.path if folder != here]
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


if __name__ == "sitecustomize":
    if FOLDER:
        sys.meta_path.insert(0, ImportWatcher())
        atexit.register(report_program)
    load_the_real_sitecustomize()
