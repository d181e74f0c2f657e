"""Every default and limit. An edit here takes effect everywhere, messages included.

Only numbers that change no result, such as block sizes, stand beside the code that uses them.
"""

VERSION = "0.1.0"

# The agent
MODEL = "gemini-2.5-flash"
FALLBACK_MODEL = "gemini-3.5-flash-lite"  # takes over, with a notice, when MODEL answers 404
WORKING_DIR = "./calculator"
MAX_ITERS = 20
LONG_TASK_FACTOR = 5  # the full tool set gets this many times MAX_ITERS
LAST_TURNS = 5  # and its model is warned when this many are left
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
GEMINI_CONTEXT_TOKENS = 1_048_576  # to show how full the context is
REQUEST_SECONDS = 180  # how long a server may stay silent
MAX_REQUEST_SECONDS = 3600  # for a reply that never falls silent
MAX_REPLY_BYTES = 32 * 2**20  # as sent, with the framing of a stream
MAX_REPLY_CHARS = 2_000_000  # of its text
MAX_ARGUMENT_DEPTH = 50
MAX_CONTINUATIONS = 8  # further requests for the rest of one long Gemini reply
THINKING_TOKENS = {"low": 2048, "medium": 8192, "high": 24_576}  # for a model that takes a budget
MAX_REQUEST_IMAGES = 20
MAX_REQUEST_IMAGE_BYTES = 13 * 2**20  # together; in base64, that is under any API's limit
IMAGE_TOKENS = 1600  # our estimate for one image
OVERLOAD_ATTEMPTS = 9  # their waits add up to about two minutes
MAX_RETRY_WAIT_FACTOR = 30  # the wait stops doubling at this many times the first
MAX_NUDGES = 2  # in one turn, for a reply that talks of work and does none
CONNECT_SECONDS = 10
REQUEST_ATTEMPTS = 4
TIMEOUT_ATTEMPTS = 3
TOKEN_QUOTA_ATTEMPTS = 3
UNFINISHED_REPLY_ATTEMPTS = 2
BAD_REPLY_ATTEMPTS = 3  # after an empty reply, or a call that is not JSON
MALFORMED_REPLY_ATTEMPTS = 4
RETRY_WAIT_SECONDS = 1.0  # doubles with each attempt
QUOTA_WAIT_SECONDS = 30  # where the server names no time
MAX_QUOTA_WAIT_SECONDS = 300

# Claude and OpenAI's models
ANTHROPIC_URL, ANTHROPIC_MODEL = "https://api.anthropic.com/v1", "claude-sonnet-5-6"
OPENAI_URL, OPENAI_MODEL = "https://api.openai.com/v1", "gpt-6.2-sol"
ANTHROPIC_REPLY_TOKENS = 64_000  # where the server does not tell the model's own limit

# Ollama and other OpenAI-compatible servers
OLLAMA_URL = "http://localhost:11434/v1"
OLLAMA_MODEL = "qwen3:8b"
SERVER_QUESTION_SECONDS = 5  # for its models and its context size
OLLAMA_CONTEXT_TOKENS = 4096  # for an Ollama that will not say
OLLAMA_REQUEST_SECONDS = 900  # a CPU is slow
REPLY_TOKENS = 1024  # kept free for the reply, or a quarter of a smaller context
MAX_REPLY_TOKENS = 8192  # kept free at most; it also ends a small model that rambles
OLLAMA_WANTED_CONTEXT_TOKENS = 16384  # asked for where Ollama's own default is smaller
SMALL_MODEL_PARAMETERS = 10e9  # a smaller model is also nudged when it only describes a change

# Long work. A share is a part of the room that the context has for messages.
RECENT_SHARE = 0.35  # the latest turns, which stay whole
FREED_SHARE = 0.3  # if dropping old results frees less, old turns are summarised
SUMMARY_SHARE = 0.15
PROMPTS_SHARE = 0.5  # the person's earlier prompts, which stay word for word
MAX_SUMMARY_TOKENS = 2000
SUMMARY_ATTEMPTS = 2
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
MIN_FILES_FOR_RIPGREP = 250  # fewer are read sooner than it starts
RIPGREP_SECONDS = 1  # for a batch of files; if it is slower, the search goes on without it
MAX_NAMES_COMPARED = 2000  # to suggest a name for one that is missing
MAX_LINES_NAMED = 10  # in the result of an edit
MAX_NEAREST_LINES = 30  # shown after a failed edit
MAX_LINES_SEARCHED_FOR_NEAREST = 20_000
DIFF_CONTEXT_LINES = 3
MAX_COMPARED_LINES = 200  # longer stretches are first split at lines that occur once
MAX_RANGE_CHARS = 50_000  # of a read with end_line, and of a notebook's cells
MAX_NOTEBOOK_BYTES = 64 * 2**20  # a larger notebook is read as plain JSON
MAX_OUTPUT_LINES_SHOWN = 5  # of each notebook cell
MAX_SEARCH_CONTEXT_LINES = 50
MAX_GLOB_CHOICES = 256  # that the braces of one glob may stand for
MIN_LINES_BEHIND_A_COMMENT = 10  # a lone comment in place of this much code counts as a placeholder
VERSION_CONTROL = (".git", ".hg", ".svn")  # no tool writes to these, and commands only read them
# Left out of outlines, searches and snapshots, whatever .gitignore says.
SKIPPED_FOLDERS = (
    ".git", ".hg", ".svn", ".venv", "venv", "node_modules", ".tox",
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
)  # fmt: skip

# Images. The first two limits suit every back end.
MAX_IMAGE_SIDE = 2000  # pixels; a larger image is scaled down
MAX_IMAGE_BYTES = 3_750_000
MAX_IMAGE_FILE_BYTES = 50 * 2**20  # a larger one is refused
MAX_IMAGE_PIXELS = 64_000_000  # likewise

# What the model is shown before its first turn. A small context shrinks these.
MAX_OUTLINE_CHARS = 1500
MAX_OUTLINE_FILES = 20_000  # looked at for the outline
MAX_AGENTS_MD_CHARS = 32 * 2**10  # of the project's instructions together
# In each folder, the first of these is used. Then so is the first of the person's own.
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")
LOCAL_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.local.md", "CLAUDE.local.md")
MAX_NAMED_FILES_BYTES = 16_000  # of the files that a prompt names, together
MAX_SCANNED_BYTES = 2**20  # of a file that is searched for the definitions that a prompt names
MAX_TINY_PROJECT_BYTES = 8000  # a project up to this size is sent whole
MAX_TINY_PROJECT_FILES = 12
MAX_ATTACHED_BYTES = 100_000  # of the files that a prompt names with @, together

# Skills. They lie in these folders of the project, and of the home folder.
# A small context lowers the limits.
SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".gemini/skills", ".codex/skills")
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
MAX_MCP_PAGES = 100  # of a list of tools
MAX_MCP_TOOLS = 110  # of all servers. With ours, that is under the 128 that OpenAI takes
MAX_MCP_TOOLS_BYTES = 400_000
MAX_MCP_SCHEMA_PARTS = 20_000
MAX_MCP_NAME_CHARS = 64
MAX_MCP_TEXT_CHARS = 8000  # of a tool's description, and of a server's advice
MAX_MCP_EXCERPT_CHARS = 300  # of a server's own words, in a notice

# Commands
SCRIPT_SECONDS = 30
CHECK_SECONDS = 300
COMMAND_SECONDS = 120  # unless the model asks for more
MAX_COMMAND_SECONDS = 600
OWN_COMMAND_SECONDS = 3600  # of a !command that the person types
MAX_COMMAND_BYTES = 100_000
MAX_JOBS = 16  # that run at once
LEFTOVER_SECONDS = 0.3  # what outlives its command by this long becomes a job
JOB_FIRST_OUTPUT_SECONDS = 2  # the wait for a new job's first output
JOB_QUIET_SECONDS = 1  # output has settled after such a pause
JOB_START_SECONDS = 10  # the longest wait for that pause, when a job starts
JOB_SETTLE_SECONDS = 3  # and when it is watched
JOB_WAIT_SECONDS = 30  # of watch_job, unless the model asks for more
JOB_GOODBYE_SECONDS = 2  # between SIGTERM and SIGKILL
JOB_NAME_CHARS = 60
MAX_SAVED_OUTPUT_CHARS = 4_000_000  # of a long output, kept for later commands to read
MAX_SAVED_OUTPUTS = 20
PROXY_PORT = 61080  # on a confined command's own loopback
MAX_PROXY_CONNECTIONS = 128
MAX_PROXY_HEAD_BYTES = 2**16
MAX_GIT_VIEWS = 32  # further repositories in a workspace are read-only for commands
MAX_GIT_FOLDER_BYTES = 2**29  # of a repository's index, refs, logs and hooks together
GIT_LOCK_SECONDS = 2  # how long to wait for another git process
REPOSITORY_RESCAN_SECONDS = 30  # for private files in the repository around the workspace
SCRIPT_MEMORY_BYTES = 4 * 2**30  # in use by one confined process
LIVE_OUTPUT_CHARS = 1000  # of a running command, for the terminal
KILL_GRACE_SECONDS = 5
MAX_LINKS_FOLLOWED = 20
SANDBOX_TRIAL_SECONDS = 20
SANDBOX = "auto"
SANDBOX_LEVELS = ("bubblewrap", "landlock")  # the first that works is used
SCRIPT_VARIABLES = (
    "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "HOME", "USER", "LOGNAME",
    "SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
)  # fmt: skip
# Passed on too, unless they hold a credential. These are shell patterns, matched in upper case.
TOOLCHAIN_VARIABLES = tuple("""
    LC_* LANGUAGE TERM COLORTERM NO_COLOR FORCE_COLOR SHELL CI SOURCE_DATE_EPOCH
    PYTHON* PYTEST_* PIP_* UV_* PYENV_* CONDA_* POETRY_* NODE_* NPM_CONFIG_* NVM_* YARN_* PNPM_*
    COREPACK_* VOLTA_HOME BUN_INSTALL DENO_* CARGO_* RUST* GOROOT GOPATH GOFLAGS GOPROXY GOSUMDB
    GONOSUMDB GONOPROXY GOPRIVATE GOINSECURE GOTOOLCHAIN GOOS GOARCH GOWORK GODEBUG GOEXPERIMENT
    GO111MODULE CGO_* JAVA_* JDK_* _JAVA_OPTIONS CLASSPATH MAVEN_* M2_HOME GRADLE_* KOTLIN_HOME
    ANDROID_HOME SDKMAN_DIR DOTNET_* GEM_* RUBY* RBENV_* PERL5LIB ASDF_* MISE_* CC CXX CPP FC AR LD
    CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS CMAKE_* CTEST_* CPATH C_INCLUDE_PATH
    CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH *SAN_OPTIONS SDKROOT
    DEVELOPER_DIR OMP_* OPENBLAS_* CUDA_HOME SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO NIX_SSL_CERT_FILE
    PROGRAMFILES* PROGRAMDATA SYSTEMDRIVE HOMEDRIVE HOMEPATH PROCESSOR_ARCHITECTURE INCLUDE LIB
""".split())  # noqa: SIM905  # fmt: skip

# --doctor starts those of these that are on PATH, with this argument.
TOOLCHAINS_TRIED = {
    "git": "--version", "python3": "--version", "uv": "--version", "node": "--version",
    "npm": "--version", "cc": "--version", "cmake": "--version", "cargo": "--version",
    "go": "version", "java": "-version", "mvn": "--version", "ruby": "--version",
    "php": "--version", "dotnet": "--version",
}  # fmt: skip

# What confined commands can read besides the system and the programs on PATH.
TOOLCHAIN_HOME_VARIABLES = (
    "JAVA_HOME", "GOROOT", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "KOTLIN_HOME", "ANDROID_HOME",
    "DOTNET_ROOT", "CUDA_HOME", "CONDA_PREFIX", "GEM_HOME",
)  # fmt: skip
SEARCH_PATH_VARIABLES = (
    "PYTHONPATH", "NODE_PATH", "CLASSPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PERL5LIB",
    "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "RUBYLIB",
)  # fmt: skip
# The variable that moves it, its usual place, and the parts that are opened.
TOOLCHAIN_MANAGERS = (
    ("RUSTUP_HOME", "~/.rustup", "toolchains settings.toml"),
    ("PYENV_ROOT", "~/.pyenv", "."),
    ("RBENV_ROOT", "~/.rbenv", "."),
    ("NODENV_ROOT", "~/.nodenv", "."),
    ("NVM_DIR", "~/.nvm", "versions alias nvm.sh"),
    ("VOLTA_HOME", "~/.volta", "bin tools"),
    ("ASDF_DATA_DIR", "~/.asdf", "."),
    ("MISE_DATA_DIR", "~/.local/share/mise", "installs shims plugins"),
    ("SDKMAN_DIR", "~/.sdkman", "candidates"),
    ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "."),
    ("", "~", ".tool-versions .gem/ruby .local/share/gem/ruby .cache/ms-playwright"),
)
# Its place in a home folder, the variable that moves it, and its place below that variable's.
# Commands get copies of these, without credentials.
USER_SETTINGS = (
    (".gitconfig", "GIT_CONFIG_GLOBAL", "."),
    (".config/git/config", "", ""),
    (".config/git/ignore", "", ""),
    (".config/git/attributes", "", ""),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE", "."),
    (".pip/pip.conf", "", ""),
    (".config/uv/uv.toml", "UV_CONFIG_FILE", "."),
    (".npmrc", "NPM_CONFIG_USERCONFIG", "."),
    (".config/pnpm/rc", "", ""),
    (".config/pnpm/config.yaml", "", ""),
    (".yarnrc", "", ""),
    (".yarnrc.yml", "", ""),
    (".config/pypoetry/config.toml", "", ""),
    (".config/composer/config.json", "COMPOSER_HOME", "config.json"),
    (".cargo/config.toml", "CARGO_HOME", "config.toml"),
    (".config/go/env", "GOENV", "."),
    (".m2/settings.xml", "", ""),
    (".m2/toolchains.xml", "", ""),
)
# Likewise, and then the files or programs that show a need for the user's own cache. Each
# workspace has one of its own, which lasts. With no such signs, the user's is never read.
PACKAGE_CACHES = (
    (".cargo/registry", "CARGO_HOME", "registry", "Cargo.toml cargo"),
    (".cargo/git", "CARGO_HOME", "git", "Cargo.toml cargo"),
    (".m2/repository", "", "", "pom.xml mvn mvnw"),
    (".m2/wrapper", "", "", "mvnw"),
    (".gradle/caches", "GRADLE_USER_HOME", "caches", "gradle gradlew"),
    (".gradle/wrapper", "GRADLE_USER_HOME", "wrapper", "gradlew"),
    ("go/pkg/mod", "GOPATH", "pkg/mod", "go.mod go"),
    (".npm/_cacache", "NPM_CONFIG_CACHE", "_cacache", "package.json npm npx"),
    (".npm/_npx", "NPM_CONFIG_CACHE", "_npx", "npx"),
    (".cache/node/corepack", "COREPACK_HOME", ".", "pnpm yarn pnpm-lock.yaml yarn.lock"),
    (".cache/yarn", "YARN_CACHE_FOLDER", ".", "yarn"),
    (".yarn/berry/cache", "", "", "yarn .pnp.cjs"),
    (".local/share/pnpm/store", "PNPM_HOME", "store", "pnpm pnpm-lock.yaml"),
    (".cache/uv", "UV_CACHE_DIR", ".", "uv.lock uv uvx"),
    (".cache/pip", "PIP_CACHE_DIR", ".", "pip pip3"),
    (".cache/pypoetry", "POETRY_CACHE_DIR", ".", "poetry poetry.lock"),
    (".cache/composer", "", "", "composer"),
    (".nuget/packages", "", "", "dotnet"),
    (".cache/go-build", "GOCACHE", ".", ""),
    (".cache/ccache", "", "", ""),
    (".cache/gems", "", "", ""),
)
# Where there are no overlays, these are filled with links to the user's. The rest start empty.
MIRRORED_CACHES = (".cargo/registry", ".cargo/git", ".m2/repository", "go/pkg/mod", ".npm/_cacache")
# Many programs keep private data in these, so none is opened as a whole.
SHARED_FOLDERS = (
    ".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", ".m2", ".gradle",
    "Documents", "Desktop", "Downloads", "/etc", "/home", "/opt", "/run", "/tmp", "/usr",
    "/usr/local", "/var", "/proc", "/sys", "/dev",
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
# A change to these may stay, unless the pass is owed to it. So may one to a Makefile, Cargo.toml,
# package.json and the other files of session/check/mixed_files.py.
BUILD_SETTINGS = (
    "*.cmake", "CMakePresets.json", "meson.build", "BUILD", "BUILD.bazel", "setup.py", "go.mod",
    "go.work", "tsconfig*.json", "gradle.properties",
)  # fmt: skip
# In a build file, these may lower the bar. The check must then also pass without that change.
STRICTNESS_WORDS = (
    "ndebug", "assert", "build_type", "optimize", "overflow", "sanitize", "werror", '"strict',
    "noimplicit", "exclude", "ignore", "skip", "nocheck",
)  # fmt: skip
MAX_TEST_REPORT_BYTES = 64 * 2**20
MAX_TESTS_SELECTED = 200  # for a further run of the check. With more, it runs all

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
MAX_FILES_SEARCHED_FOR_WORDS = 2000  # to tell whether a value in .env is a word of the project
MIN_SECRET_CHARS = 8
MIN_KEY_CHARS = 6  # masking a stand-in key such as "x" would garble all text
MAX_PEM_BYTES = 2**16  # read of a .pem file, to see whether it holds a private key

# Saved runs and undo
LOCK_SECONDS = 30
MIN_RUN_NAME_CHARS = 4  # so that a row number is never taken for a name
HISTORY_PROMPT_CHARS = 50
MAX_UNDO_FILE_BYTES = 50 * 2**20  # a larger file is kept by a hard link, not copied
MAX_STATE_BYTES = 20 * 2**30  # of all saved runs and their copies; package caches do not count
STATE_WARNING_SHARE = 0.8
MAX_SNAPSHOT_FILES = 250_000  # that are kept; a change to one of the others is named
MAX_WATCHED_FILES = 1_000_000  # past these, only the folder of a change is named
MIN_FILES_FOR_INOTIFY, MIN_FOLDERS_FOR_INOTIFY = 1000, 500  # fewer are scanned quickly enough
RESCAN_SECONDS = 2  # an older scan is repeated before a command, even if inotify reports nothing
MAX_SNAPSHOT_BYTES = 2 * 2**30  # copied in all; the rest is kept by hard links
MAX_IGNORED_COPY_BYTES = 256 * 2**20  # of that, for ignored files where a hard link would work
MAX_FILES_COUNTED = 200  # for the lines added and removed, and to find renames with edits
PROGRESS_SECONDS = 2  # a longer wait for a snapshot is reported
# A folder is generated, and so not copied for undo, if it shows two of three signs:
# it is ignored, its name fits one of these shell patterns, or it holds one of the markers.
DEPENDENCY_FOLDERS = (
    ".venv*", "venv*", "node_modules", ".tox", ".nox", "__pypackages__", "bower_components",
    "Pods", "vendor", "__pycache__",
)  # fmt: skip
BUILD_FOLDERS = (
    "build", "build-*", "_build", ".build", "cmake-build-*", "dist", "target", "obj", "coverage",
    "htmlcov", "*.egg-info", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache",
    ".nyc_output", ".hypothesis", ".zig-cache",
)  # fmt: skip
DEPENDENCY_MARKERS = ("pyvenv.cfg", "conda-meta")
BUILD_MARKERS = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja")
# Ignored files with these names never make an undo fail.
BUILD_FILES = (
    "*.o", "*.obj", "*.a", "*.so", "*.d", "*.class", "*.pyc", "*.log", "*.tsbuildinfo",
    ".coverage*", "coverage.*", "junit.xml", ".eslintcache",
)  # fmt: skip
MAX_SCRIPT_DIFFS = 20  # shown as they happen; --diff shows all

# The terminal
LIVE_OUTPUT_LINES = 5  # of a running command
FAILURE_LINES = 12  # kept on the screen after a failure
FOLDED_DIFF_LINES = 40  # a longer diff is folded; --diff and /diff show all
BELL_SECONDS = 20  # after this much work, an ending or a question rings the bell
TYPING_PAUSE_SECONDS = 1  # a question waits for such a pause
THOUGHT_LINES = 3  # of the model's thinking, while it arrives
MAX_RUNS_TO_CHOOSE_FROM = 20  # after --resume alone
RECAP_PROMPTS = 3  # shown on coming back to a conversation
RECAP_ANSWER_LINES = 12
MAX_HISTORY_PROMPTS = 1000  # that the Up key brings back
MAX_EDITOR_MESSAGE_BYTES = 50 * 2**20  # with --acp
SESSIONS_IN_A_PAGE = 50  # of the list that an editor asks for
MAX_COMPLETIONS = 50
MAX_NAMES_COMPLETED = 20_000  # searched to complete an @path

# The ops tools
OPS_WORKING_DIR = "~/agent-lab/readable"
SHELL_SECONDS = 10
MAX_SHELL_CHARS = 2000
MAX_SHELL_COMMAND_CHARS = 1000
MAX_RUNBOOKS_LISTED = 30
SHELL_VARIABLES = ("KUBECONFIG", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
