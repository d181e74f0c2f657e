"""Which tests are portable, and how they are set up on Windows. conftest.py loads this there."""

import os

import pytest
from fake_server import Call, FakeServer

import config

PORTABLE = """
    acp anthropic briefing check command_line encodings every_backend file_tools gemini hosted images
    keys long_work module_api notebooks ollama paths project released_api rendering requests responses
    rewinding saved_runs search secrets session settings_file tries undo undo_cover windows
""".split()  # noqa: SIM905

# The tests of those files that are not portable, by what they need.
NEEDS = {
    "confinement": """
        test_the_reference_run_in_a_real_process
        test_a_flag_wins_then_the_environment_the_table_and_the_top
        test_a_file_inside_the_workspace_loosens_nothing test_the_manual_has_the_table_of_flags
    """,
    "POSIX modes": """
        test_a_journal_is_private_versioned_and_listed test_a_run_saved_in_format_1_opens_whole
        test_shutting_a_folder_hides_nothing_from_undo
        test_cleaning_out_all_that_is_ignored_is_undone
    """,
    "a file's time of change, which no program can set back": "test_what_would_run_later_is_named",
    "control characters in a file's name": "test_control_characters_never_reach_the_terminal",
    "git": "test_a_build_folder_holds_sources_if_git_tracks_work_in_it",
    "a POSIX shell": "test_endings_without_an_answer",
}


def pytest_ignore_collect(collection_path):
    name = collection_path.stem
    return (name.startswith("test_") and name.removeprefix("test_") not in PORTABLE) or None


def pytest_collection_modifyitems(items):
    for item in items:
        for need, names in NEEDS.items():
            if {item.name, item.originalname} & set(names.split()):
                item.add_marker(pytest.mark.skip(reason=f"needs {need}"))


@pytest.fixture(autouse=True)
def as_far_as_windows_goes(request, monkeypatch, isolated):
    """A test skips as soon as it asks for what Windows, or Wine, does not have."""
    if request.path.name == "test_windows.py":
        return
    symlink, play = os.symlink, FakeServer.play

    def symlink_or_skip(target, link, *arguments, **options):
        try:
            symlink(target, link, *arguments, **options)
        finally:  # Windows allows it to some users only, and Wine only pretends
            if not os.path.islink(link):
                pytest.skip("needs symbolic links")

    def play_or_skip(server, *steps):
        calls = [each for step in steps for each in (step if isinstance(step, list) else [step])]
        if any(isinstance(each, Call) and each.name == "run_command" for each in calls):
            pytest.skip("needs a POSIX shell")
        play(server, *steps)

    monkeypatch.setattr(os, "symlink", symlink_or_skip)
    monkeypatch.setattr(os, "mkfifo", lambda *_: pytest.skip("needs a FIFO"), raising=False)
    monkeypatch.setattr(FakeServer, "play", play_or_skip)
    monkeypatch.setattr(config, "SANDBOX", "off")  # else every script waits for a yes
