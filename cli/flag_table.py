"""Every flag. The parser, the settings file and the manual's table are all built from this.

`python -m cli.flag_table` prints the table for docs/configuration.md.
"""

from typing import NamedTuple

import config


class Flag(NamedTuple):
    """`usage` tells the value: N is a count, S seconds, a|b a choice, and [RUN] may be left out."""

    usage: str
    meaning: str  # in Markdown
    default: str = ""
    repeats: bool = False

    @property
    def names(self) -> list[str]:
        return [word.rstrip(",") for word in self.usage.split() if word.startswith("-")]

    @property
    def value(self) -> str:
        last = self.usage.split()[-1]
        return "" if last.startswith("-") else last

    @property
    def field(self) -> str:
        """Its name in Settings."""
        return self.names[-1].lstrip("-").replace("-", "_")


COMMANDS = "saved runs, and other commands"  # these exclude each other, and are no settings


def flag_groups() -> dict[str, list[Flag]]:
    turns = f"{config.MAX_ITERS}; {config.LONG_TASK_FACTOR * config.MAX_ITERS} with the full set"
    seconds = f"script {config.SCRIPT_SECONDS}, check {config.CHECK_SECONDS}"
    seconds += f", call {config.MCP_CALL_SECONDS}, command {config.COMMAND_SECONDS}"
    return {
        "output": [
            Flag("--verbose", "Trace turns, arguments, results and tokens"),
            Flag("-q, --quiet", "Print the answer alone; warnings and errors still go to stderr"),
            Flag("--json", "Print one JSON event a line and nothing else"),
        ],
        "task": [
            Flag("-p PROMPT", "The prompt, as other agents take it"),
            Flag("--plan", "Look, change nothing, and answer with a plan"),
            Flag("-C, --workspace DIR", "The folder that the agent may touch",
                 f"`{config.WORKING_DIR}`, else this one"),
            Flag("--worktree NAME",
                 "Work in a private copy of the project, which is made on first use"),
            Flag("--tools classic|full|ops", "The tool set, with its system prompt",
                 f"`{config.TOOLS}`; `{config.WORKSPACE_TOOLS}` in your own project"),
            Flag("--mcp FILE", "Use that file's [MCP servers](mcp.md)", repeats=True),
            Flag('--check "COMMAND"',
                 "The task is done only when this shell line, `FILE.py` or `-m MODULE` exits 0",
                 repeats=True),
            Flag("--output-schema FILE", "The answer must be JSON that fits this JSON Schema"),
            Flag("--tests keep|prove|may-change",
                 "Whether a pass must be [earned](check.md), or also proved by a new test",
                 "`keep`"),
            Flag("--protect GLOB", "Count these files as tests too", repeats=True),
            Flag("--source GLOB", "These files are not tests, whatever their names", repeats=True),
            Flag("--tries N", "Take a failed try back and start afresh, up to N tries", "1"),
            Flag("--max-iterations N", "The most turns for one prompt", turns),
            Flag("--max-seconds S", "The most time for one prompt, with its scripts and requests"),
            Flag("--max-tokens N", "Send no further request once a prompt has spent this many"),
            Flag("--max-cost USD", "Likewise, once its [estimated cost](models.md#cost) is this"),
            Flag("--only PATH", "With `--undo`, `--redo` or `--diff`: this file or folder alone",
                 repeats=True),
        ],
        "model": [
            Flag("--model NAME", "The model; also `CORRAL_MODEL`",
                 f"`{config.MODEL}`; `{config.OLLAMA_MODEL}` on Ollama"),
            Flag("--backend gemini|ollama|openai|anthropic|responses",
                 "`openai` is any OpenAI-compatible server; also `CORRAL_BACKEND`",
                 f"`{config.BACKEND}`, or that of `--model claude-...` or `gpt-...`"),
            Flag("--effort low|medium|high", "How much the model thinks"),
            Flag("--base-url URL", "Where that API is; not for `gemini`",
                 f"its maker's; for Ollama `OLLAMA_HOST`, else `{config.OLLAMA_URL}`"),
            Flag("--context-tokens N", "The model's context size", "asked of the server"),
            Flag("--request-seconds S", "How long a server may stay silent",
                 f"{config.REQUEST_SECONDS}; {config.OLLAMA_REQUEST_SECONDS} on Ollama"),
            Flag("--live", "With `--doctor`: also have the model make one tool call"),
        ],
        "safety": [
            Flag("--approve auto|ask|read-only", "Who decides on writes and commands",
                 f"`{config.APPROVE}`"),
            Flag("--sandbox auto|require|off", "[Confinement](commands.md) of commands",
                 f"`{config.SANDBOX}`"),
            Flag("--python PATH", "The Python of scripts and commands", "the project's"),
            Flag("--script-seconds S",
                 "The time limit of a script, a check or an MCP call, and the most for a command",
                 seconds),
            Flag("--allow-read PATH", "Let commands read this place too", repeats=True),
            Flag("--allow-write PATH", "Let them write there, beyond undo's reach", repeats=True),
            Flag("--allow-host NAME[:PORT]",
                 "Let them reach this host; `localhost:PORT` forwards that port", repeats=True),
            Flag("--allow-network", "Let them use the whole network"),
            Flag("--allow-git", "Let what they do in [git](git.md) reach your repository"),
            Flag("--publish PORT", "Let your browser reach their server on this port",
                 repeats=True),
            Flag("--pass-env NAME", "Hand them this variable", repeats=True),
            Flag("--hide GLOB", "Treat these files as [secret files](secrets.md)", repeats=True),
            Flag("--trust",
                 "Use the project's `corral.toml` and hooks for this run, with no question"),
        ],
        COMMANDS: [
            Flag("-c, --continue", "Go on with this workspace's last run"),
            Flag("--resume [RUN]", "Go on with a named run, or choose one from a list"),
            Flag("--history", "List this workspace's runs"),
            Flag("--show [RUN]", "Print a run as Markdown", "the last run"),
            Flag("--forget RUN", "Delete a run, and what only it needs"),
            Flag("--diff [RUN]", "Show what a run changed; `RUN:N` means its prompt N alone",
                 "the latest prompt that changed files"),
            Flag("--undo [RUN]", "Take those changes back"),
            Flag("--redo [RUN]", "Reverse the last undo, or that of a named run"),
            Flag("--apply-git RUN", "Apply what a run did in [git](git.md) to your repository"),
            Flag("--merge NAME", "Bring the work of a `--worktree` copy into the project"),
            Flag("--discard NAME", "Delete such a copy"),
            Flag("--rewind N", "Take the last run, with its files, back to before its prompt N"),
            Flag("--prune DAYS", "Forget the runs of every workspace that are older than that"),
            Flag("--replay RUN|FILE", "Play a saved run's model turns through the real tools"),
            Flag("--verify BASE",
                 "With `--check`, and no model: judge what changed since that revision"),
            Flag("--demo", "A scripted model fixes a real bug in a scratch copy of the calculator"),
            Flag("--acp", "Serve an [editor](editors.md) on standard input and output"),
            Flag("--doctor", "Say what is set up, and what holds on this machine"),
            Flag("--completion bash|zsh|fish", "Print a completion script for that shell"),
        ],
    }  # fmt: skip


def manual_table() -> str:
    rows = [["Flag", "Meaning", "Default"]]
    for flag in (flag for flags in flag_groups().values() for flag in flags):
        usage = "`{}`".format(flag.usage.replace("|", "\\|").replace(", ", "`, `"))
        rows.append([usage, flag.meaning + "; repeatable" * flag.repeats, flag.default])
    head, *lines = ["| " + " | ".join(row).rstrip() + " |" for row in rows]
    return "\n".join([head, "|---|---|---|", *lines])


if __name__ == "__main__":
    print(manual_table())
