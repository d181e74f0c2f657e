"""Measures both errors of masking: masks in ordinary text, and secrets that get through.

    uv run python -m benchmarks.masking [--forms FILE] [--passwords FILE] [--show] [FOLDER ...]

The ordinary text is every text file in the folders, by default the installed packages.
In a file of forms, a line "=== LABEL" starts each form, and @@VALUE@@ stands for the secret.
A label may end in "@ PATH", to name the file that the form stands in. With --passwords, a file of
one a line, each form is tried with each of those in place of random values.
"""

import argparse
import base64
import json
import random
import re
import string
import sysconfig
import textwrap
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from workspace.env_files import parse_env
from workspace.files.text import BinaryFile, decode
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_file

ALPHANUMERIC = string.ascii_letters + string.digits
PUNCTUATION = "!#$%&()*+,-.:;<=>?@[]^_{|}~"
SAMPLES = 50  # of each form
FORMS = Path(__file__).with_name("forms")
SLOT = "@@VALUE@@"

# Model-written, in the manner of Django, Rails, Node and data projects. None is a secret.
ORDINARY_ENV = """
PARTITION_KEY=customer_id
SORT_KEY=created_at
PRIMARY_KEY=identifier
CACHE_KEY_PREFIX=application
REDIS_KEY_PREFIX=session:v2
S3_KEY=exports/2024/report.csv
TOKEN_TTL_MS=86400000
ACCESS_TOKEN_EXPIRE_SECONDS=31536000
MAX_TOKENS=10000000
TOKEN_HEADER=Authorization
TOKEN_ISSUER=accounts.example.com
TOKEN_ENDPOINT=https://example.com/oauth/token
AUTH_USER_MODEL=accounts.User
AUTH_BACKEND=django.contrib.auth.backends.ModelBackend
AUTH_PROVIDER=Keycloak
AUTH_SCOPES=openid profile email
AUTH_ENABLED=disabled
API_KEY_HEADER=X-Api-Key
PASSWORD_HASHER=pbkdf2_sha256
PASSWORD_RESET_ROUTE=/password/reset
SECRET_MANAGER_REGION=us-east-1
SECRETS_BACKEND=environment
SSH_KEY_ALGORITHM=ecdsa-sha2-nistp256
KEY_ENCODING=base64url
ROUTING_KEY=orders.created
SESSION_KEY=session_id
POSTGRES_PASSWORD=postgres
DB_PASSWORD=password
JWT_SECRET=changeme
SECRET_KEY=development
OPENAI_API_KEY=your-key-here
STRIPE_SECRET_KEY=${STRIPE_KEY}
DATABASE_URL=postgres://postgres:postgres@localhost/app
GOOGLE_APPLICATION_CREDENTIALS=./config/google.json
"""

# Where people keep a secret. {0} is the secret.
PLACES = {
    "a token of a known shape": ["{0}", "key = '{0}'", "curl -u me:{0} host", '{{"t": "x\\n{0}"}}'],
    "a password in a URL": [
        "url = https://bob:{0}@git.example.com/a.git", '"postgres://app:{0}@db:5432/app"',
        "redis://:{0}@cache/0", "BROKER: amqp://worker:{0}@10.0.0.5",
    ],
    "a chosen password under a secret's name": ['password = "{0}"', "db_pass: {0}"],
    "a random value with no name": ['connect("db", "admin", "{0}")'],
}  # fmt: skip
SECRET_NAMES = ["DB_PASSWORD", "API_KEY", "STRIPE_KEY", "JWT_SECRET", "SMTP_PASS", "BOT_TOKEN"]


class MadeUp(random.Random):
    def text(self, length: int, alphabet: str = ALPHANUMERIC) -> str:
        return "".join(self.choices(alphabet, k=length))

    def token(self) -> str:
        url_safe = ALPHANUMERIC + "-_"
        return self.choice([
            "ghp_" + self.text(36), "AIza" + self.text(35, url_safe), "hf_" + self.text(34),
            "sk-proj-" + self.text(100, url_safe), "sk-" + self.text(32, "0123456789abcdef"),
            "AQ." + self.text(50, url_safe), "glpat-" + self.text(20, url_safe),
            "AKIA" + self.text(16, string.ascii_uppercase + "234567"), "sk_live_" + self.text(24),
            f"xoxb-{self.text(12, string.digits)}-{self.text(24)}",
        ])  # fmt: skip

    def random_value(self) -> str:
        return self.choice([
            self.text(self.randint(16, 40)), self.randbytes(16).hex(),
            self.text(20, ALPHANUMERIC + "!*-_"), base64.b64encode(self.randbytes(30)).decode(),
        ])  # fmt: skip

    def value_for(self, form: str) -> str:
        """A value as generators make them. It has no character that the form puts beside it."""
        beside = "".join(re.findall(f".?(?={SLOT})|(?<={SLOT}).", form))
        marks = "".join(mark for mark in PUNCTUATION if mark not in beside)
        return self.choice([
            self.text(self.randint(12, 40)),
            self.text(self.randint(16, 32), string.ascii_lowercase + string.digits),
            self.text(self.randint(12, 32), ALPHANUMERIC + marks),
            self.text(43, ALPHANUMERIC + "-_"),
            self.randbytes(self.choice([16, 20, 32])).hex(),
            base64.b64encode(self.randbytes(self.choice([16, 30, 32]))).decode(),
            str(uuid.UUID(bytes=self.randbytes(16), version=4)),
        ])  # fmt: skip

    def chosen_password(self) -> str:
        word = self.choice(["Summer", "hunter", "Tr0ub4dor", "blue-Falcon", "Marmalade"])
        return word + self.text(self.randint(2, 4), string.digits) + self.choice(["", "!"])

    def private_key(self) -> tuple[str, list[str]]:
        body = base64.b64encode(self.randbytes(self.choice([48, 121, 1218, 2373, 9000]))).decode()
        lines = textwrap.wrap(body, self.choice([64, 70]))
        kind = self.choice(["", "RSA ", "EC ", "OPENSSH "])
        key = "\n".join(
            [f"-----BEGIN {kind}PRIVATE KEY-----", *lines, f"-----END {kind}PRIVATE KEY-----"]
        )
        quoted = " +\n".join(f'    "{line}\\n"' for line in key.splitlines())
        forms = [key, json.dumps(key), textwrap.indent(key, "    "), quoted, key.replace("\n", " ")]
        return self.choice(forms), [line for line in lines if len(line) >= 8]


def trials(made_up: MadeUp) -> Iterator[tuple[str, Masker, str, list[str]]]:
    """Each trial's kind, its masker, its text, and what must not be left in that."""
    makers = [
        [made_up.token], [made_up.random_value, made_up.chosen_password],
        [made_up.chosen_password], [made_up.random_value],
    ]  # fmt: skip
    for _ in range(SAMPLES):
        for name in SECRET_NAMES:
            secret = made_up.choice([made_up.random_value, made_up.chosen_password])()
            masker = Masker(parse_env(f"{name}='{secret}'")[0])
            yield "a value of .env, printed alone", masker, f"got {secret}.", [secret]
            yield "a private key", Masker({}), *made_up.private_key()
        for (kind, places), choices in zip(PLACES.items(), makers, strict=True):
            for place in places:
                secret = made_up.choice(choices)()
                yield kind, Masker({}), place.format(secret), [secret[:8], secret[-8:]]


def read_forms(path: Path) -> list[tuple[str, str]]:
    _, *parts = re.split(r"(?m)^=== *(.*)\n", path.read_text(encoding="utf-8"))
    forms = list(zip(parts[::2], parts[1::2], strict=True))
    if not forms or any(SLOT not in form for _, form in forms):
        raise SystemExit(f'{path}: each form needs a line "=== LABEL", and {SLOT} below it')
    return forms


def missed_forms(forms: list[tuple[str, str]], seed: int) -> Iterator[tuple[str, str]]:
    """The label and the masked text of each trial that leaves eight characters of a value."""
    made_up = MadeUp(seed)
    masker = Masker({})
    for label, form in forms * SAMPLES:
        text = form
        values = [made_up.value_for(form) for _ in range(form.count(SLOT))]
        for value in values:
            text = text.replace(SLOT, value, 1)
        masked = masker.mask(text)
        if any(value[at : at + 8] in masked for value in values for at in range(len(value) - 7)):
            yield label, masked


def report_forms(path: Path, seed: int, show: bool) -> None:
    forms = read_forms(path)
    missed = list(missed_forms(forms, seed))
    tried = len(forms) * SAMPLES
    if show:
        for label, count in Counter(label for label, _ in missed).most_common():
            print(f"missed {count} times, {label}: {dict(missed)[label]!r}")
    share = len(missed) / tried
    print(
        f"Missed in the {len(forms)} forms of {path.name}: {len(missed)} of {tried} ({share:.2%})"
    )


def missed_passwords(
    forms: list[tuple[str, str]], passwords: list[str], knows_file: bool
) -> Iterator[tuple[str, str]]:
    """The label and the password of each trial that leaves five characters of it in a row."""
    for label, form in forms:
        masker = Masker({}).for_file(label.partition(" @ ")[2].strip() if knows_file else "")
        for password in passwords:
            masked = re.sub(r"\[masked:\w+\]", "", masker.mask(form.replace(SLOT, password)))
            pieces = [password[at : at + 5] for at in range(max(1, len(password) - 4))]
            if any(masked.count(piece) > form.count(piece) for piece in pieces):
                yield label, password


def report_passwords(path: Path, passwords_path: Path, show: bool) -> None:
    forms = read_forms(path)
    passwords = list(filter(None, passwords_path.read_text(encoding="utf-8").splitlines()))
    tried = len(forms) * len(passwords)
    for way, knows_file in (("read from a file", True), ("printed by a command", False)):
        missed = list(missed_passwords(forms, passwords, knows_file))
        if show:
            print("By form:", Counter(label for label, _ in missed).most_common())
            print("By password:", Counter(password for _, password in missed).most_common())
        print(
            f"Chosen passwords missed in the {len(forms)} forms of {path.name}, {way}: "
            f"{len(missed)} of {tried} ({len(missed) / tried:.1%})"
        )


def report_misses(seed: int, show: bool) -> None:
    tried: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    for kind, masker, text, pieces in trials(MadeUp(seed)):
        masked = masker.mask(text)
        is_miss = any(piece in masked for piece in pieces)
        tried[kind] += 1
        missed[kind] += is_miss
        if show and is_miss:
            print(f"missed, {kind}: {masked[-150:]!r}")
    print("| Made-up secret | Tried | Missed |\n|---|---|---|")
    for kind, count in tried.items():
        print(f"| {kind} | {count} | {missed[kind]} ({missed[kind] / count:.1%}) |")


def report_masks(folders: list[Path], show: bool) -> None:
    variables = parse_env(ORDINARY_ENV)[0]
    masker = Masker(variables)
    taken = [name for name, value in variables.items() if masker.mask(value) != value]
    print(f"Ordinary .env values taken for secrets: {len(taken)} of {len(variables)}", *taken)
    files = size = masked_files = 0
    paths = sorted((folder, path) for folder in folders for path in folder.rglob("*"))
    for folder, path in paths:
        name = path.relative_to(folder).as_posix()
        if not path.is_file() or name.startswith(".git/"):
            continue
        if path.suffix == ".pyc" or is_secret_file(str(path)):
            continue
        try:
            text = decode(path.read_bytes())[0]
        except BinaryFile:
            continue
        files = files + 1
        size = size + len(text)
        masker.root = folder
        masked = masker.for_file(name).mask(text)
        if masked != text:
            masked_files += 1
            for before, after in zip(text.split("\n"), masked.split("\n"), strict=True):
                if show and before != after:
                    start = max(0, after.find("[masked:") - 50)
                    print(f"masked, {name}: {before[start : start + 130].strip()!r}")
    share = masked_files / max(files, 1)
    print(f"Files with a mask: {masked_files} of {files} ({share:.2%}), {size / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--forms", type=Path, help="default: each file in benchmarks/forms")
    parser.add_argument("--passwords", type=Path, help="measure only these, in --forms")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print each mask and each miss")
    arguments = parser.parse_args()
    if arguments.passwords:
        forms = arguments.forms or FORMS / "passwords" / "tuning.txt"
        report_passwords(forms, arguments.passwords, arguments.show)
        return
    report_masks(arguments.folders or [Path(sysconfig.get_path("purelib"))], arguments.show)
    for path in [arguments.forms] if arguments.forms else sorted(FORMS.glob("*.txt")):
        report_forms(path, arguments.seed, arguments.show)
    report_misses(arguments.seed, arguments.show)


if __name__ == "__main__":
    main()
