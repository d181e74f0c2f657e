"""Each Python of a check loads this as `sitecustomize`. It must also run on old Pythons."""

import atexit
import os
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any

# A runner that a test starts is not reported, as its tests may be meant to fail.
FOLDER = "" if "PYTEST_CURRENT_TEST" in os.environ else os.environ.get("CORRAL_REPORTS", "")


def report(*fields: str) -> None:
    with open(f"{FOLDER}/{os.getpid()}.rows", "a", encoding="utf-8", errors="replace") as file:
        file.write("\t".join(fields) + "\n")


def main_file() -> str:
    return getattr(sys.modules["__main__"], "__file__", None) or "".join(sys.argv[:1])


def watch_unittest() -> None:
    runner = sys.modules["unittest.runner"].TextTestRunner
    result = sys.modules["unittest.result"]
    run = runner.run
    start = result.TestResult.startTest
    only = set(os.environ.get("CORRAL_ONLY", "").split("|")) - {""}

    def note_start(self: object, test: object) -> None:
        vars(self).setdefault("corral_started", []).append(test)
        start(self, test)

    def tests_in(suite: "Any") -> "list[Any]":
        is_suite = hasattr(suite, "__iter__")
        return [test for part in suite for test in tests_in(part)] if is_suite else [suite]

    def run_and_report(self: object, suite: object) -> object:
        if "PYTEST_CURRENT_TEST" in os.environ or not os.environ.pop("CORRAL_REPORTS", ""):
            return run(self, suite)
        if only:
            chosen = [test for test in tests_in(suite) if test.id().split(".")[-1] in only]
            suite = sys.modules["unittest.suite"].TestSuite(chosen)
        outcome = run(self, suite)
        os.environ["CORRAL_REPORTS"] = FOLDER
        statuses = {test.id(): "passed" for test in getattr(outcome, "corral_started", [])}
        for test, _ in outcome.skipped + outcome.expectedFailures:
            statuses[test.id()] = "skipped"
        for test, _ in outcome.failures + outcome.errors:
            statuses[getattr(test, "test_case", test).id()] = "failed"
        module = os.path.splitext(os.path.basename(main_file()))[0]
        for name, status in statuses.items():
            report(status, name.replace("__main__", module))
        return outcome

    runner.run = run_and_report
    result.TestResult.startTest = note_start


class UnittestWatcher:
    """Waits until unittest is imported, as importing it here would slow every Python."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "unittest.main":
            __import__("unittest.runner")
            watch_unittest()


def load_the_real_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    this = sys.modules.pop("sitecustomize")
    sys.path[:] = [folder for folder in sys.path if folder != here]
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


if __name__ == "sitecustomize":
    # pytest puts this in the name of its report, so that one run does not overwrite another's.
    os.environ["CORRAL_PROCESS"] = str(os.getpid()) if FOLDER else "nested"
    if FOLDER:
        sys.meta_path.insert(0, UnittestWatcher())
        atexit.register(lambda: report("program", os.path.abspath(main_file())))
    load_the_real_sitecustomize()
