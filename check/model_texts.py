"""What the model is told about the check."""

CHECK_COMMAND = "The task is done only when `{command}` passes."
CHECK_COMMANDS = "The task is done only when each of these passes: {commands}."
IT_IS_RUN = " Corral runs all of it when you answer, so run only the tests that you need."
KEEPS_TESTS = (
    " The tests are also run as they are now, on your final code. New tests are welcome. "
    "You may change or remove a test where the task needs that: say why in your answer, "
    "as a person will review it."
)
NEEDS_PROOF = (
    " Also add or change a test, so that it fails on the present code and passes with your fix."
)
CHECK_FAILED = "The check failed, so the task is not done. Fix the cause.\n{output}"
ONE_FAILED = "$ {command}\n{output}"
UNCHANGED = "No file has changed since the check last ran, so its verdict stands.\n"
TESTS_FAILED = "\nThe check exits 0, but these tests failed: {tests}"
NO_TEST_PASSED = "\npytest reported no passed test, so this is no pass."
IMPOSTOR = "{path} would run in place of the module {module}. Remove it."
TESTS_MISSING = (
    "The check exits 0, but these tests are now skipped or gone: {tests}. Each must run and pass. "
    "If the task means one to go, say why, and a person will review it."
)
TESTS_CHANGED = "With {files} as before your changes, the check fails.\n{output}"
TESTS_LOST = "There is no copy of what you changed in {files}, so only the user can accept it."
REFUSED = "The user reviewed your changes to the tests, and refused them. {reason}\n"
NOT_PROVED = (
    "The check passes, but no new or changed test fails on the code as it was. Add one that the "
    "check runs, and that passes only with your fix."
)
CANNOT_PROVE = (
    "The check passes, but nothing can be proved: it failed at the start too, and does not say "
    "which tests ran. Give up, and say so."
)
NEW_TRY = (
    "This is try {number}. The earlier ones failed, and their changes were taken back. Learn from "
    "them, and do not repeat an approach that failed.\n{tries}"
)
EARLIER_TRY = "Try {number} ended so: {error}"
ITS_CHANGES = "Its changes:\n{diff}"
ITS_CHECK = "What the check last said:\n{output}"
