"""Reading runners' output, where no report can be had. benchmarks/cheats.py runs the real ones."""

from collections import Counter

import pytest

from check.reports import read_reports

# In each, one test passed, one failed and one was skipped.
NAMED = {
    "cargo": "running 3 tests\ntest a::good ... ok\ntest bad - should panic ... FAILED\n"
    "test later ... ignored, slow\ntest result: FAILED.",
    "cargo --nocapture": "running 3 tests\nhitest good ... noise\nok\ntest bad ... more\nFAILED\n"
    "test later ... ignored\n\nfailures:\n    bad\n\ntest result: FAILED.",
    "nextest": "  PASS [   0.01s] (1/3) a good\n  FAIL [   0.01s] a bad\n  SKIP [      ] a later\n"
    "  Summary [ 0.1s] 2 tests run\n  FAIL [   0.01s] a bad",
    "go": "--- PASS: good (0.00s)\n--- FAIL: bad (0.00s)\n--- SKIP: later (0.00s)\nFAIL\tshop\t0.1s",
    "ctest": "1/3 Test #1: good .....   Passed    0.00 sec\n"
    "2/3 Test #2: bad ......Subprocess aborted***Exception:   0.01 sec\n"
    "3/3 Test #3: later ....***Not Run (Disabled)   0.00 sec",
    "tap": "ok 1 - good\nnot ok 2 - bad\nok 3 - later # SKIP",
    "node": "✔ good (1.2ms)\n✖ bad (0.3ms)\n﹣ later (0.1ms) # SKIP\n✖ failing tests:\n✖ bad (0.3ms)",
}
COUNTED = {
    "pytest": "=== 1 failed, 1 passed, 1 skipped in 0.02s ===",
    "unittest": "Ran 3 tests in 0.001s\n\nFAILED (failures=1, skipped=1)",
    "jest": "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 1 passed, 3 total",
    "vitest": " Test Files  1 failed (1)\n      Tests  1 failed | 1 passed | 1 skipped (3)",
    "maven": "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1",
    "rspec": "3 examples, 1 failure, 1 pending",
    "mocha": "  1 passing (9ms)\n  1 pending\n  1 failing",
    "cargo": "test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out",
}


def report(folder, printed):
    return read_reports(folder, folder, 0, "", printed)


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "reports").mkdir()
    return tmp_path / "reports"


@pytest.mark.parametrize("runner", NAMED)
def test_output_that_names_tests(empty, runner):
    found = {case.function: case.status for case in report(empty, NAMED[runner]).cases}
    assert found == {"good": "passed", "bad": "failed", "later": "skipped"}


@pytest.mark.parametrize("runner", COUNTED)
def test_output_that_only_counts_them(empty, runner):
    counts = Counter(case.status for case in report(empty, COUNTED[runner]).cases)
    assert (counts["passed"], counts["failed"]) == (1, 1)


def test_other_output_and_a_torn_report_name_no_test(empty):
    (empty / "7.rows").write_text('{"runner": "pyt')
    assert (
        report(empty, "✖ 3 problems (0 errors, 3 warnings)\n2 failed logins\nok then").cases == []
    )
