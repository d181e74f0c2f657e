"""Every default and limit. An edit here takes effect everywhere, messages included.

Only numbers that change no result, such as block sizes, stand beside the code that uses them.
"""

VERSION = "0.1.0"

# The agent
MODEL = "gemini-2.5-flash"
FALLBACK_MODEL = "gemini-3.5-flash-lite"  # takes over, with a notice, when MODEL answers 404
WORKING_DIR = "./calculator"
MAX_ITERS = 20
MAX_SECONDS: float | None = None
MAX_TOKENS: int | None = None
BACKEND = "gemini"
TOOLS = "classic"
WORKSPACE_TOOLS = "full"  # the tool set with -C
APPROVE = "auto"
REPEATS_TO_WARN = 3
REPEATS_TO_STOP = 5
LONGEST_REPEATED_CYCLE = 3  # calls that alternate count as repeats too
MAX_PROMPT_CHARS = 1_000_000
MAX_SETTINGS_BYTES = 2**20  # of a .env, a .gitignore and the like
MAX_NAMES_LISTED = 40  # in a line such as "Changed:"
MAX_NAMES_IN_A_NOTICE = 5

# Requests
KEY_PAGE = "https://aistudio.google.com/apikey"
REQUEST_SECONDS = 180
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

# Ollama and other OpenAI-compatible servers
OLLAMA_URL = "http://localhost:11434/v1"
OLLAMA_MODEL = "qwen3:8b"
OLLAMA_TEMPERATURE = 0
CORRECTION_TEMPERATURE = 0.7
SERVER_QUESTION_SECONDS = 5  # for its models and its context size
OLLAMA_CONTEXT_TOKENS = 4096  # for an Ollama that will not say
OLLAMA_REQUEST_SECONDS = 900  # a CPU is slow
REPLY_TOKENS = 1024  # kept free for the reply, or a quarter of a smaller context
MAX_REPLY_TOKENS = 8192  # ends a model that rambles

# Files
MAX_CHARS = 10000
MAX_EDIT_BYTES = 10 * 2**20  # a larger file can be read and searched, but not changed
MAX_SYNTAX_CHECK_BYTES = 2**19
MAX_LISTING_ENTRIES = 200
MAX_SEARCH_MATCHES = 100
MAX_MATCH_CHARS = 200
SEARCH_SECONDS = 10
MAX_NAMES_COMPARED = 2000  # to suggest a name for one that is missing
MAX_LINES_NAMED = 10  # in the result of an edit
MAX_NEAREST_LINES = 30  # shown after a failed edit
MAX_LINES_SEARCHED_FOR_NEAREST = 20_000
DIFF_CONTEXT_LINES = 3
MAX_COMPARED_LINES = 5000  # past this, a diff is correct but not the shortest
MAX_IGNORE_WILDCARDS = 6  # in one .gitignore pattern; more could take hours to match
MAX_OUTLINE_CHARS = 1500
MAX_AGENTS_MD_CHARS = 4000
# Left out of outlines, searches and snapshots, whatever .gitignore says.
SKIPPED_FOLDERS = (
    ".git", ".hg", ".svn", ".venv", "venv", "node_modules", ".tox",
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
)  # fmt: skip

# Commands
SCRIPT_SECONDS = 30
CHECK_SECONDS = 300
SCRIPT_MEMORY_BYTES = 4 * 2**30  # for each confined process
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

# Secrets. The names are shell patterns, matched in lower case.
SECRET_FILES = (
    ".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass",
    ".git-credentials", ".htpasswd", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk",
    "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.tfstate",
    "credentials", "credentials.json", "client_secret*.json", "service[-_]account*.json",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "kubeconfig",
)  # fmt: skip
SECRET_FOLDERS = (".ssh", ".aws", ".gnupg", ".kube")
NOT_SECRET_FILES = ("*.example", "*.sample", "*.template", "*.dist", "example.env", "sample.env")
MIN_SECRET_CHARS = 8
MIN_KEY_CHARS = 6  # masking a stand-in key such as "x" would garble all text
MAX_PEM_BYTES = 2**16  # read of a .pem file, to see whether it holds a private key

# Saved runs and undo
LOCK_SECONDS = 30
MIN_RUN_NAME_CHARS = 4  # so that a row number is never taken for a name
HISTORY_PROMPT_CHARS = 50
MAX_UNDO_FILE_BYTES = 50 * 2**20
MAX_SNAPSHOT_FILES = 100_000
MAX_SNAPSHOT_BYTES = 2 * 2**30
MAX_SCRIPT_DIFFS = 20  # shown as they happen; --diff shows all

# The ops tools
OPS_WORKING_DIR = "~/agent-lab/readable"
SHELL_SECONDS = 10
MAX_SHELL_CHARS = 2000
MAX_SHELL_COMMAND_CHARS = 1000
MAX_RUNBOOKS_LISTED = 30
SHELL_VARIABLES = ("KUBECONFIG", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
