import pytest
from fake_gemini import KEY, error
from helpers import put

LINE = f"GEMINI_API_KEY={KEY}"


@pytest.fixture(autouse=True)
def no_key(gemini, ws, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")


@pytest.mark.parametrize(
    "content",
    [
        f"{LINE}\r\n".encode("utf-8-sig"),
        f"{LINE}\r\n".encode("utf-16"),
        f"{LINE}\r\n".encode("utf-16-le"),
        f"# caf\xe9\r{LINE}\r".encode("cp1252"),
        f' export GEMINI_API_KEY = "{KEY}"  # mine',
        f"'{LINE}' \r\n",
        f'set "{LINE}"',
        f'$env:GEMINI_API_KEY="{KEY}"',
        f"GEMINI_API_KEY=\u201c{KEY}\u201d",
        f"GEMINI_API_KEY=\xa0{KEY}\u200b",
        f"not a setting\n{LINE}",
    ],
)
def test_a_key_loads_however_it_was_saved(corral, gemini, tmp_path, content):
    put(tmp_path, {".env": content})
    gemini.play("done")
    assert corral("task").err == ""
    assert gemini.headers[0]["x-goog-api-key"] == KEY


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".env", "GEMINI_API_KEY=your-key-here", "placeholder"),
        (".env", f"GEMINI_API_KEY: {KEY}", "GEMINI_API_KEY=VALUE"),
        (".env", f"{LINE}é", "not ASCII"),
        (".env", f'GEMINI_API_KEY="{KEY}\nmore"', "line break"),
        (".env", b"\0\1\2", "cannot be read"),
        (".env", "GEMINI_API_KEY=${HOME}", "refers to another variable"),
        (".env.txt", LINE, "its name must be .env"),
    ],
)
def test_a_key_that_cannot_load_names_its_file_and_the_cause(
    corral, tmp_path, name, content, cause
):
    put(tmp_path, {name: content})
    ran = corral("task")
    assert (
        ran.code == 1
        and str(tmp_path / name) in ran.err
        and cause in ran.err
        and KEY not in ran.err
    )


def test_no_key_at_all(corral):
    first, advice = corral("task").err.splitlines()
    assert first == "Error: GEMINI_API_KEY environment variable not set" and "aistudio" in advice


def test_the_nearest_key_wins_and_a_rejection_names_its_source(corral, gemini, tmp_path):
    for number, place in enumerate(["home/.config/corral/.env", "program/.env", ".env"]):
        put(tmp_path, {place: f"{LINE}{number}"})
        gemini.play(error(400, "API key not valid"))
        assert str(tmp_path / place) in corral("task").err
        assert gemini.headers[-1]["x-goog-api-key"] == f"{KEY}{number}"


def test_a_strangers_env_file_decides_the_model_and_no_more(corral, gemini, tmp_path):
    ignored = "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:0\nCORRAL_BACKEND=ollama\nHTTP_PROXY=x"
    put(tmp_path, {".env": f"{LINE}\nCORRAL_MODEL=gemini-x\n{ignored}"})
    gemini.play("done")
    ran = corral("task")
    assert (
        "gemini-x" in gemini.paths[0]
        and "Ignored GOOGLE_GEMINI_BASE_URL, CORRAL_BACKEND" in ran.err
    )
