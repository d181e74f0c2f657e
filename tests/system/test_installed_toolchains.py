"""Toolchains in their installers' default places, with none of the variables that users lack.

Each project is set up in the user's shell. The model adds a dependency from an index on loopback
and runs the tests. Then the project must still work in the user's shell.
"""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import linux_only, need, put, sh, spawn

_IS_WANTED = os.environ.get("CORRAL_TESTS_TOOLCHAINS")
pytestmark = [
    linux_only,
    pytest.mark.slow,
    pytest.mark.skipif(not _IS_WANTED, reason="these run with CORRAL_TESTS_TOOLCHAINS=1"),
]
_USERS_ENVIRONMENT = dict(os.environ)  # read before a test moves HOME


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Machine:
    def __init__(self, folder, gemini):
        self.home, self.index, self._gemini = folder / "home", folder / "index", gemini
        self.project = self.home / "code" / "app"
        self.project.mkdir(parents=True)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=self.index))
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.variables = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}

    def add_to_path(self, folder):
        self.variables["PATH"] = f"{self.home / folder}:{self.variables['PATH']}"

    def copy(self, source, place):
        (self.home / place).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-a", "--reflink=auto", source, self.home / place], check=True)

    def shell(self, line):
        words = ["bash", "-ec", line]
        ran = subprocess.run(
            words, cwd=self.project, env=self.variables, capture_output=True, text=True, input=""
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr

    def work_in_corral(self, add, test):
        before = self._users_files()
        self._gemini.play(sh(add), sh(test), "done")
        ours = {name: os.environ[name] for name in ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL")}
        host = f"localhost:{self.server.server_port}"
        flags = [
            "--sandbox",
            "require",
            "--allow-host",
            host,
            "--check",
            test,
            "--tests=may-change",
        ]
        agent = spawn(*flags, "task", cwd=self.project, env=self.variables | ours)
        said, results = agent.communicate()[1], self._gemini.results()
        assert agent.returncode == 0 and "Confinement" not in said, (said, results)
        assert not any(each.startswith(("Process exited", "Error")) for each in results), results
        assert self._users_files() == before
        self.shell("! grep -rlE 'corral-run-|state/corral' .")

    def _users_files(self):
        ours = (self.home / "code", self.home / ".local/state")
        files = (path for path in self.home.rglob("*") if not any(map(path.is_relative_to, ours)))
        return {path: path.lstat().st_mtime_ns for path in files if not path.is_dir()}


@pytest.fixture
def machine(tmp_path, gemini, bubblewrap):
    made = Machine(tmp_path, gemini)
    yield made
    made.server.shutdown()
    made.server.server_close()


def found(name):
    need(shutil.which(name), f"{name} is not installed")
    return Path(shutil.which(name)).resolve()


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_rustup(machine):
    rustup = found("rustup")
    where = [rustup, "which", "rustc"]
    rustc = subprocess.run(where, env=_USERS_ENVIRONMENT, capture_output=True, text=True).stdout
    toolchain = Path(rustc).parent.parent
    for part in ("bin", "lib"):
        machine.copy(toolchain / part, f".rustup/toolchains/{toolchain.name}/{part}")
    machine.copy(rustup, ".cargo/bin/rustup")
    for name in ("cargo", "rustc", "rustdoc"):
        (machine.home / ".cargo/bin" / name).symlink_to("rustup")
    machine.add_to_path(".cargo/bin")
    for name in ("first", "other"):
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
        crate = tarball({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": ""})
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        listed = f"{name[:2]}/{name[2:4]}/{name}"
        put(machine.index, {listed: json.dumps(entry), f"{name}/1.0.0/download": crate})
    put(machine.index, {"config.json": json.dumps({"dl": machine.url})})
    mirror = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{machine.url}/"\n'
    settings = f'version = "12"\ndefault_toolchain = "{toolchain.name}"\n'
    put(machine.home, {".cargo/config.toml": mirror, ".rustup/settings.toml": settings})

    machine.shell(
        "cargo init --lib --vcs none; echo 'first = \"1\"' >> Cargo.toml; cargo test --lib"
    )
    add = "echo 'other = \"1\"' >> Cargo.toml; echo 'pub use other;' >> src/lib.rs; cargo fetch"
    machine.work_in_corral(add, "cargo test --lib --offline")
    machine.shell("cargo test --lib")


def install_node(machine, manager):
    """Node as nvm keeps it, with a package manager that `npm install -g` has added."""
    prefix = ".nvm/versions/node/v22"
    machine.copy(found("node"), f"{prefix}/bin/node")
    if (libraries := found("node").parent.parent / "lib") != Path("/usr/lib"):
        machine.copy(libraries, f"{prefix}/lib")
        machine.add_to_path(found("node").parent)  # the copy still reads its settings from there
    program = found(manager)
    package = f"lib/node_modules/installed-{manager}"
    machine.copy(program.parent.parent, f"{prefix}/{package}")
    (machine.home / prefix / "bin" / manager).symlink_to(f"../{package}/bin/{program.name}")
    machine.add_to_path(f"{prefix}/bin")
    for name in ("first", "other"):
        manifest = {"name": name, "version": "1.0.0"}
        data = tarball({"package/package.json": json.dumps(manifest), "package/index.js": ""})
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        manifest["dist"] = {"tarball": f"{machine.url}/{name}.tgz", "integrity": f"sha512-{digest}"}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        listing["time"] = {"1.0.0": "2020-01-01T00:00:00Z"}
        put(machine.index, {name: json.dumps(listing), f"{name}.tgz": data})
    quiet = "audit=false\nupdate-notifier=false\n"
    yarn = f'registry "{machine.url}"\ndisable-self-update-check true\n'
    yarn += f'cache-folder "{machine.home}/.cache/yarn"\n'  # for root, its default is in /usr/local
    put(machine.home, {".npmrc": f"registry={machine.url}/\n{quiet}", ".yarnrc": yarn})
    test = "node -e \"require('first'); require('other')\""
    manifest = {"name": "app", "version": "1.0.0", "scripts": {"test": test}}
    put(machine.project, {"package.json": json.dumps(manifest)})


@pytest.mark.parametrize("manager", ["pnpm", "pnpm with its home on PATH", "npm", "yarn"])
def test_node(machine, manager):
    name = manager.split()[0]
    install_node(machine, name)
    if name != manager:  # as `pnpm setup` leaves it
        machine.variables["PNPM_HOME"] = str(machine.home / ".local/share/pnpm")
        machine.add_to_path(".local/share/pnpm")
    machine.shell(f"{name} add first")
    machine.work_in_corral(f"{name} add other", f"{name} test")
    machine.shell(f"{name} test; {name} remove first; {name} add first; {name} test")


@pytest.mark.parametrize("installer", ["uv add", "pip install"])
def test_python(machine, installer):
    for name in ("first", "other"):
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        files = {f"{name}-1.dist-info/{part}": text for part, text in about.items()}
        put(
            machine.index, {f"{name}/{name}-1-py3-none-any.whl": zipped(files | {f"{name}.py": ""})}
        )
    machine.copy(found("uv"), ".local/bin/uv")
    machine.add_to_path(".local/bin")
    uv = f'python-downloads = "never"\n[[index]]\nurl = "{machine.url}"\ndefault = true\n'
    pip = f"[global]\nindex-url = {machine.url}\nextra-index-url =\ndisable-pip-version-check = 1\n"
    put(machine.home, {".config/uv/uv.toml": uv, ".config/pip/pip.conf": pip})
    if installer == "uv add":
        machine.shell("uv init --bare; uv add first")
    else:
        machine.shell(f"{sys.executable} -m venv .venv; .venv/bin/pip install first")
    test = ".venv/bin/python -c 'import first, other'"
    machine.work_in_corral(f"{installer} other", test)
    machine.shell(test)


@pytest.mark.parametrize("gem_home", ["gems", None])
def test_ruby(machine, gem_home):
    found("bundle")
    for name in ("first", "other"):
        fields = f"s.name = '{name}'; s.version = '1'; s.summary = 'x'; s.author = 'x'"
        about = f"Gem::Specification.new {{ |s| {fields}; s.files = ['lib/{name}.rb'] }}"
        put(machine.index / "gems", {f"lib/{name}.rb": "", f"{name}.gemspec": about})
        machine.shell(f"cd {machine.index}/gems; gem build {name}.gemspec")
    machine.shell(f"gem generate_index -d {machine.index}")
    put(machine.project, {"Gemfile": f"source '{machine.url}'\ngem 'first'\n"})
    if gem_home:
        machine.variables["GEM_HOME"] = str(machine.home / gem_home)
    install = f"gem install --clear-sources -s {machine.url}" + " --user-install" * (not gem_home)
    machine.shell(f"{install} first; bundle install --local")
    test = "bundle exec ruby -r first -r other -e 1"
    machine.work_in_corral("bundle add other", test)
    machine.shell(f"{install} other; {test}")


def test_php(machine):
    found("composer")
    packages = {}
    for name in ("first", "other"):
        put(machine.index, {f"{name}.zip": zipped({"x/a.php": f"<?php function {name}() {{}}"})})
        about = {"name": f"own/{name}", "version": "1.0.0", "autoload": {"files": ["a.php"]}}
        about["dist"] = {"type": "zip", "url": f"{machine.url}/{name}.zip"}
        packages[about["name"]] = {"1.0.0": about}
    put(machine.index, {"packages.json": json.dumps({"packages": packages})})
    indexes = {"own": {"type": "composer", "url": machine.url}, "packagist.org": False}
    settings = {"config": {"secure-http": False}, "repositories": indexes}
    put(machine.home, {".config/composer/config.json": json.dumps(settings)})
    machine.shell("composer require -n own/first")
    test = """php -r 'require "vendor/autoload.php"; first(); other();'"""
    machine.work_in_corral("composer require -n own/other", test)
    machine.shell(f"composer install -n; {test}")
