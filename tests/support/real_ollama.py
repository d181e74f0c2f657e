"""Sets up real Ollama with a small real model, and runs the opt-in tests or a command on it.

    uv run tests/support/real_ollama.py              # tool calls, on SmolLM3-3B (a 6 GB download)
    uv run tests/support/real_ollama.py --protocol   # the protocol alone, on SmolLM2-135M (270 MB)
    uv run tests/support/real_ollama.py -- COMMAND   # COMMAND, with Corral pointed at SmolLM3-3B

Downloads are kept in CORRAL_TEST_CACHE, else in corral-tests in the user's cache folder.
Ollama comes from PATH, else from conda-forge through micromamba.
"""

import argparse
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2

CACHE = Path(
    os.environ.get("CORRAL_TEST_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "corral-tests")
)
TESTS = Path(__file__).parent
SMOLLM2_FILES = (
    "config.json generation_config.json tokenizer.json tokenizer_config.json "
    "special_tokens_map.json vocab.json merges.txt model.safetensors"
)
SMOLLM3_FILES = (
    "config.json tokenizer.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors"
)


def find_ollama():
    own = CACHE / "ollama/bin/ollama"
    if not own.exists() and (installed := shutil.which("ollama")):
        return installed
    if not own.exists():
        if not shutil.which("micromamba"):
            sys.exit("Install Ollama, or micromamba so that this script can fetch it.")
        create = ["micromamba", "create", "-qy", "-p", CACHE / "ollama", "-c", "conda-forge"]
        subprocess.run([*create, "ollama=*=cpu*"], check=True)
    return str(own)


def download(repository, files):
    folder = CACHE / repository / "model"
    folder.mkdir(parents=True, exist_ok=True)
    for name in files.split():
        if (folder / name).exists():
            continue
        print(f"Downloading {repository}/{name}", flush=True)
        url = f"https://huggingface.co/HuggingFaceTB/{repository}/resolve/main/{name}"
        with httpx2.stream("GET", url, follow_redirects=True, timeout=300) as response:
            response.raise_for_status()
            with open(folder / "partial", "wb") as file:
                file.writelines(response.iter_bytes())
        (folder / "partial").rename(folder / name)
    return folder.parent


@contextlib.contextmanager
def serving(ollama):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_MODELS": str(CACHE / "models"),
        "HOME": str(CACHE / "home"),
    }

    def command(*words, **options):
        return subprocess.run([ollama, *words], env=environment, capture_output=True, **options)

    (CACHE / "home").mkdir(parents=True, exist_ok=True)
    with open(CACHE / "server.log", "w") as log:
        server = subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while command("list").returncode:
            if time.monotonic() > deadline or server.poll() is not None:
                sys.exit(f"Ollama did not start; see {CACHE / 'server.log'}")
            time.sleep(0.2)
        yield host, command
    finally:
        server.terminate()
        server.wait()


def create(command, name, folder, modelfile):
    """Made anew only when its Modelfile has changed."""
    kept = folder / f"{name}.Modelfile"
    if command("show", name).returncode or not kept.exists() or kept.read_text() != modelfile:
        print(f"Importing {name} into Ollama", flush=True)
        kept.write_text(modelfile)
        quantise = [] if ".gguf" in modelfile else ["-q", "q8_0"]
        created = command("create", name, *quantise, "-f", kept.name, cwd=folder)
        if created.returncode:
            kept.unlink()
            sys.exit(created.stderr.decode()[-500:])
    return name


def tiny_model(command):
    folder = download("SmolLM2-135M-Instruct", SMOLLM2_FILES)
    create(command, "no-tools", folder, 'FROM ./model\nTEMPLATE "{{ .Prompt }}"\n')
    return create(command, "smollm2-135m", folder, (TESTS / "smollm2.Modelfile").read_text())


def small_model(command):
    """Ollama runs SmolLM3, but cannot import its safetensors."""
    folder = CACHE / "SmolLM3-3B"
    if not (folder / "smollm3.gguf").exists():
        download("SmolLM3-3B", SMOLLM3_FILES)
        print("Converting SmolLM3-3B", flush=True)
        uv = os.environ.get("UV") or shutil.which("uv") or sys.exit("Converting needs uv.")
        convert = [uv, "run", "-q", "--no-project", "--with", "gguf", TESTS / "smollm3_to_gguf.py"]
        subprocess.run([*convert, "model", "partial.gguf"], cwd=folder, check=True)
        (folder / "partial.gguf").rename(folder / "smollm3.gguf")
    return create(command, "smollm3", folder, (TESTS / "smollm3.Modelfile").read_text())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--protocol", action="store_true")
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-m",
        "ollama" if options.protocol else "real_model",
    ]
    with serving(find_ollama()) as (host, command):
        model = (tiny_model if options.protocol else small_model)(command)
        pointed = {"OLLAMA_HOST": host, "CORRAL_BACKEND": "ollama", "CORRAL_MODEL": model}
        return subprocess.run(options.command or tests, env=os.environ | pointed).returncode


if __name__ == "__main__":
    sys.exit(main())
