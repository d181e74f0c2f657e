"""The defaults and limits that a user may want to change.

An edit here takes effect everywhere, messages included. A number or a table that only tunes one
file stands in that file.
"""

VERSION = "0.2.0"

# The agent
MODEL = "gemini-2.5-flash"
FALLBACK_MODEL = "gemini-3.5-flash-lite"  # takes over, with a notice, when MODEL answers 404
WORKING_DIR = "./calculator"
MAX_ITERS = 20
LONG_TASK_FACTOR = 5  # the full tool set gets this many times MAX_ITERS
MAX_SECONDS: float | None = None
MAX_TOKENS: int | None = None
MAX_COST: float | None = None  # in US dollars
BACKEND = "gemini"
TOOLS = "classic"
WORKSPACE_TOOLS = "full"  # the tool set with -C
APPROVE = "auto"
REPEATS_TO_WARN = 3
REPEATS_TO_STOP = 5
MAX_PROMPT_CHARS = 1_000_000
MAX_SETTINGS_BYTES = 2**20  # of a .env, a .gitignore and the like
MAX_NAMES_LISTED = 40  # in a line such as "Changed:"
MAX_NAMES_IN_A_NOTICE = 5

# Requests
GEMINI_URL = "https://generativelanguage.googleapis.com"  # for its prices; the SDK has its own
KEY_PAGE = "https://aistudio.google.com/apikey"
REQUEST_SECONDS = 180  # how long a server may stay silent
MAX_REPLY_BYTES = 32 * 2**20  # as sent, with the framing of a stream
MAX_REPLY_CHARS = 2_000_000  # of its text
MAX_ARGUMENT_DEPTH = 50
THINKING_TOKENS = {"low": 2048, "medium": 8192, "high": 24_576}  # for a model that takes a budget
MAX_REQUEST_IMAGES = 20
MAX_REQUEST_IMAGE_BYTES = 13 * 2**20  # together; in base64, that is under any API's limit
CONNECT_SECONDS = 10
REQUEST_ATTEMPTS = 4
UNFINISHED_REPLY_ATTEMPTS = 2
BAD_REPLY_ATTEMPTS = 3  # after an empty reply, or a call that is not JSON
RETRY_WAIT_SECONDS = 1.0  # doubles with each attempt
MAX_QUOTA_WAIT_SECONDS = 300

# Claude and OpenAI's models
ANTHROPIC_URL = "https://api.anthropic.com/v1"
ANTHROPIC_MODEL = "claude-sonnet-5-6"
OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL = "gpt-6.2-sol"

# Ollama and other OpenAI-compatible servers
OLLAMA_URL = "http://localhost:11434/v1"
OLLAMA_MODEL = "qwen3:8b"
OLLAMA_REQUEST_SECONDS = 900  # a CPU is slow
MAX_REPLY_TOKENS = 8192  # kept free at most; it also ends a small model that rambles
OLLAMA_WANTED_CONTEXT_TOKENS = 16384  # asked for where Ollama's own default is smaller

# Long work
STALE_CHARS = 200  # what may be left of an old result or argument

# Files
MAX_CHARS = 10000
MAX_EDIT_BYTES = 10 * 2**20  # a larger file can be read and searched, but not changed
# A file is read in one of these. With more to choose from, a short text is misread more often.
ENCODINGS = tuple("""
    utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252 latin-1
    cp932 euc-jp gb18030 big5 cp949 koi8-r koi8-u cp866 iso8859-2
    cp874 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257
""".split())  # noqa: SIM905  # fmt: skip
MAX_SYNTAX_CHECK_BYTES = 2**19
MAX_LISTING_ENTRIES = 200
MAX_SEARCH_MATCHES = 100
MAX_MATCH_CHARS = 200
SEARCH_SECONDS = 10
MAX_NAMES_COMPARED = 2000  # to suggest a name for one that is missing
MAX_RANGE_CHARS = 50_000  # of one read in the full set, and of a notebook's cells
VERSION_CONTROL = (".git", ".hg", ".svn")  # no tool writes to these, and commands only read them
# Left out of outlines, searches and snapshots, whatever .gitignore says.
SKIPPED_FOLDERS = (
    ".git", ".hg", ".svn", ".venv", "venv", "node_modules", ".tox",
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
)  # fmt: skip

# Images
MAX_IMAGE_FILE_BYTES = 50 * 2**20  # a larger one is refused
MAX_IMAGE_PIXELS = 64_000_000  # likewise

# What the model is shown before its first turn. A small context shrinks these.
MAX_OUTLINE_CHARS = 1500
MAX_OUTLINE_FILES = 20_000  # looked at for the outline
MAX_AGENTS_MD_CHARS = 128 * 2**10  # of the project's instructions together
# In each folder, the first of these is used. Then so is the first of the person's own.
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")
LOCAL_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.local.md", "CLAUDE.local.md")
# If you have none for Corral, Claude Code or Codex, the first of these holds for every project.
USER_INSTRUCTION_FILES = (
    "~/.gemini/GEMINI.md", "~/.config/opencode/AGENTS.md", "~/.pi/agent/AGENTS.md",
)  # fmt: skip
MAX_NAMED_FILES_BYTES = 16_000  # of the files that a prompt names, together
MAX_TINY_PROJECT_BYTES = 8000  # a project up to this size is sent whole
MAX_ATTACHED_BYTES = 100_000  # of the files that a prompt names with @, together

# Skills. They lie in these folders of the project, and of the home folder.
# A small context lowers the limits.
SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".gemini/skills", ".codex/skills")
COMMAND_FOLDER = ".claude/commands"  # each Markdown file there is a /command
MAX_SKILL_DESCRIPTION_CHARS = 1536  # a longer one is cut
# Past this, all descriptions are shortened, and then the last skills can be used only by /NAME.
MAX_SKILL_CATALOGUE_CHARS = 16_000
MAX_SKILL_CHARS = 50_000  # of a skill's instructions; the model is told where to read on
MAX_KEPT_SKILLS_CHARS = 200_000  # of those that outlast a summary, together

# MCP servers
MCP_START_SECONDS = 30
MCP_CALL_SECONDS = 120
MCP_GOODBYE_SECONDS = 0.5  # for a server to leave by itself
MAX_MCP_BYTES = 32 * 2**20  # that a server may send for one request
MAX_MCP_LINES = 100_000
MAX_MCP_TOOLS = 110  # of all servers. With ours, that is under the 128 that OpenAI takes

# Commands
SCRIPT_SECONDS = 30
CHECK_SECONDS = 300
COMMAND_SECONDS = 120  # unless the model asks for more
MAX_COMMAND_SECONDS = 600
MAX_COMMAND_BYTES = 100_000
MAX_JOBS = 16  # that run at once
JOB_QUIET_SECONDS = 1  # output has settled after such a pause
MAX_SAVED_OUTPUT_CHARS = 4_000_000  # of a long output, kept for later commands to read
PROXY_PORT = 61080  # on a confined command's own loopback
MAX_PROXY_CONNECTIONS = 128
MAX_GIT_VIEWS = 32  # further repositories in a workspace are read-only for commands
SCRIPT_MEMORY_BYTES = 4 * 2**30  # in use by one confined process
MAX_LINKS_FOLLOWED = 20
SANDBOX_TRIAL_SECONDS = 20
SANDBOX = "auto"
SANDBOX_LEVELS = ("bubblewrap", "landlock", "seatbelt")  # the first that works is used
SCRIPT_VARIABLES = (
    "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "HOME", "USER", "LOGNAME",
    "SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
)  # fmt: skip

# What --check counts as tests. These are .gitignore patterns, and --protect adds more.
TEST_FILES = tuple("""
    test/ tests/ Test/ Tests/ spec/ specs/ e2e/ testdata/ test-data/ test_data/ fixtures/ /t/
    *.Tests/ __tests__/ __mocks__/ __fixtures__/ __snapshots__/ snapshots/ androidTest/
    test.* tests.* test_* test-* tests_* *_test.* *_tests.* *-test.* *.test.* *.tests.*
    *_spec.* *.spec.* *Test.* *Tests.* *IT.java *_unittest.* *.snap *.golden *.ambr *.feature *.bats
    *.expected expected.* expected_* expected-* expected/
""".split())  # noqa: SIM905  # fmt: skip
# Hooks and settings of test runners and linters. A pass must also hold without a new one.
TEST_SETTINGS = tuple("""
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
    .coveragerc sitecustomize.py usercustomize.py *.pth jest.config.* jest.setup.* setupTests.*
    vitest.config.* vitest.setup.* vitest.workspace.* .mocharc.* ava.config.* .taprc karma.conf.*
    playwright.config.* cypress.config.* .nycrc* .c8rc* bunfig.toml node.config.json .rspec
    phpunit.xml* CTestCustom.cmake GNUmakefile junit-platform.properties **/.cargo/config
    **/.cargo/config.toml **/.config/nextest.toml **/.mvn/*.config __mocks__/ setup.cfg ruff.toml
    .ruff.toml mypy.ini .mypy.ini .flake8 .pylintrc pyrightconfig.json .eslintrc* .eslintignore
    eslint.config.* biome.json* .prettierrc* .prettierignore .golangci.* clippy.toml .shellcheckrc
    .pre-commit-config.yaml Taskfile.y*ml Rakefile
""".split())  # noqa: SIM905  # fmt: skip

# Secrets. The names are shell patterns, matched in lower case.
SECRET_FILES = (
    ".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass",
    ".git-credentials", ".htpasswd", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk",
    "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.tfstate",
    "credentials", "credentials.json", "client_secret*.json", "service[-_]account*.json",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "kubeconfig",
    ".env-*", ".env_*", ".dev.vars", "id_rsa[-_]*", "id_ecdsa[-_]*", "id_ed25519[-_]*",
    "secrets.*.json", "secrets.*.toml", "secrets.*.yaml", "secrets.*.yml", ".secrets",
    ".vault-token", ".my.cnf", ".s3cfg", ".dockercfg", "*.kubeconfig", "*.p8",
)  # fmt: skip
SECRET_FOLDERS = (".ssh", ".aws", ".gnupg", ".kube")
NOT_SECRET_FILES = (
    "*[-._]example", "*[-._]sample", "*[-._]template", "*[-._]dist", "*.example.*", "*.sample.*",
    "*.template.*", "example.env", "sample.env", "*.pub",
)  # fmt: skip
TOOLCHAIN_DEFAULTS = ("go.env",)  # no secret at the top of a toolchain's folder, but elsewhere
MIN_SECRET_CHARS = 8
MIN_KEY_CHARS = 6  # masking a stand-in key such as "x" would garble all text

# Saved runs and undo
HISTORY_PROMPT_CHARS = 50
MAX_UNDO_FILE_BYTES = 50 * 2**20  # a larger file is kept by a hard link, not copied
MAX_STATE_BYTES = 20 * 2**30  # of all saved runs and their copies; package caches do not count
MAX_SNAPSHOT_FILES = 250_000  # that are copied; the rest is kept by hard links
MAX_WATCHED_FILES = 1_000_000  # past these, only the folder of a change is named
MAX_SNAPSHOT_BYTES = 2 * 2**30  # copied in all; as much again where a link is not enough
MAX_IGNORED_COPY_BYTES = 256 * 2**20  # of that, for ignored files
MAX_FILES_COUNTED = 200  # for the lines added and removed, and to find renames with edits
# A folder is generated, and so kept by hard links and shown as one line, if it shows two of three
# signs: it is ignored, its name fits one of these shell patterns, or it holds one of the markers.
DEPENDENCY_FOLDERS = (
    ".venv*", "venv*", "node_modules", ".tox", ".nox", "__pypackages__", "bower_components",
    "Pods", "vendor", "__pycache__",
)  # fmt: skip
BUILD_FOLDERS = (
    "build", "build-*", "_build", ".build", "cmake-build-*", "dist", "target", "obj", "coverage",
    "htmlcov", "*.egg-info", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache",
    ".nyc_output", ".hypothesis", ".zig-cache",
)  # fmt: skip
LOCK_FILE_ENDINGS = (".lock", "-lock.json", "-lock.yaml", "go.sum")
DEPENDENCY_MARKERS = ("pyvenv.cfg", "conda-meta")
BUILD_MARKERS = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja")
# Ignored files with these names never make an undo fail.
BUILD_FILES = (
    "*.o", "*.obj", "*.a", "*.so", "*.d", "*.class", "*.pyc", "*.log", "*.tsbuildinfo",
    ".coverage*", "coverage.*", "junit.xml", ".eslintcache",
)  # fmt: skip
MAX_SCRIPT_DIFFS = 20  # shown as they happen; --diff shows all

# The terminal
FOLDED_DIFF_LINES = 40  # a longer diff is folded; --diff and /diff show all
BELL_SECONDS = 20  # after this much work, an ending or a question rings the bell

# The ops tools
OPS_WORKING_DIR = "~/agent-lab/readable"
SHELL_SECONDS = 10
MAX_SHELL_CHARS = 2000
