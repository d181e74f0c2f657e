"""The supervisor that is started ahead must give a command just what a new one would."""

import pytest
from helpers import linux_only

from sandbox.commands import Commands
from sandbox.options import CommandOptions
from workspace.gate import Gate
from workspace.secrets.masking import Masker

pytestmark = linux_only


@pytest.fixture
def commands(ws):
    commands = Commands(CommandOptions(pass_env=("COLOUR",)))

    def output(line):
        outcome = commands.run_line(ws.resolve(), line, 30, Gate(), lambda s: s, False)
        assert outcome.code == 0
        return outcome.stdout.text(1000, Masker({})).strip()

    commands.output = output
    output("true")
    if not commands._spares:
        pytest.skip("commands share no namespaces here")
    yield commands
    spare = commands._spares[0]
    commands.close()
    assert spare.process.poll() is not None


def test_it_gets_the_variables_of_its_own_command(commands, monkeypatch):
    for colour in ("red", "blue"):
        monkeypatch.setenv("COLOUR", colour)
        assert commands.output("echo $COLOUR") == colour
    monkeypatch.delenv("COLOUR")
    assert commands.output("echo ${COLOUR-none}") == "none"


def test_it_never_keeps_a_network_that_was_withdrawn(commands):
    line = "readlink /proc/self/ns/net"
    commands.use(commands.options._replace(allow_network=True), restarts=True)
    users = commands.output(line)
    assert commands.output(line) == users
    commands.use(commands.options._replace(allow_network=False), restarts=True)
    assert not commands._spares and commands.output(line) != users


def test_one_that_was_killed_is_replaced(commands):
    commands._spares[0].process.kill()
    commands._spares[0].process.wait()
    assert commands.output("echo alive") == "alive"
