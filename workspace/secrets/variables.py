"""Which variables, of the environment or of a .env file, hold secrets."""

import os
import re
from collections.abc import Iterator, Mapping

from workspace.secrets.names import is_public_name
from workspace.secrets.shapes import url_passwords
from workspace.secrets.words import is_stand_in, is_words, looks_random

# Whatever such a variable holds is a secret: DB_PASSWORD, API_KEY_2.
_NAMES_A_SECRET = re.compile(
    r"(SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|TOKENS?|WEBHOOK_URL|(^|_)(PASS|PWD?|PAT)"
    r"|(API|SECRET|PRIVATE|ACCESS|SIGNING|ENCRYPTION|MASTER|LICENSE|APP|AUTH|ADMIN|SERVICE)_?KEYS?)"
    r"(_?(\d+|BASE|VALUE|PROD|PRODUCTION|LIVE|STAGING|DEV|TEST|OLD|NEW))*$"
)
# Such a variable may as well hold a setting: PARTITION_KEY, TOKEN_TTL_MS, AUTH_USER_MODEL.
_HINTS_AT_A_SECRET = re.compile(
    r"SECRET|PASSW|CREDENTIAL|APIKEY|TOKEN(?!IZER)|(^|_)(KEYS?|PASS|PWD|PAT|AUTH|DSN|SALT|PEPPER|SK)(_|$)"
)
_HARMLESS_NAME = re.compile(r"^(OLD)?PWD$|(MAX|MIN|NUM)_\w*TOKENS$|^GIT_CONFIG_KEY")
_PLACEHOLDER = re.compile(r"(your|paste|insert)[-_ ].*|<.*>|\$\{\w+.*\}|\$[A-Z_]+", re.IGNORECASE)
_PASSWORD_FIELD = re.compile(r"(?i)(?:^|[;?& ])(?:password|pwd|\w*key|\w*token|sig)=([^;&\s]+)")


def names_a_secret(name: str) -> bool:
    return bool(_NAMES_A_SECRET.search(name.upper().replace("-", "_")))


def secret_values(
    variables: Mapping[str, str], takes_any_name: bool = False
) -> Iterator[tuple[str, str]]:
    """Each secret with its variable's name. A secret may be only a part of the value.

    `takes_any_name` is for a .env, where a long random value is a secret whatever it is called.
    """
    for name, value in sorted(variables.items()):
        if _is_secret(name.upper(), value, takes_any_name):
            yield name, value
            continue
        yield from ((name, value[each.start : each.end]) for each in url_passwords(value))
        if re.search("URL|URI|DSN|CONN", name.upper()):
            fields = _PASSWORD_FIELD.findall(value)
            yield from ((name, each) for each in fields if not is_words(each))


def _is_secret(name: str, value: str, takes_any_name: bool) -> bool:
    if _HARMLESS_NAME.search(name) or (is_stand_in(value) and value.isalpha()):
        return False
    if names_a_secret(name):
        is_path = re.fullmatch(r"\.{0,2}/[\w./-]+\.\w{2,4}", value) or (
            os.path.isabs(value) and os.path.exists(value)
        )
        return not is_path and not _PLACEHOLDER.fullmatch(value)
    if "://" in value or _PLACEHOLDER.fullmatch(value):
        return False
    if not _HINTS_AT_A_SECRET.search(name):
        is_long_and_random = bool(re.fullmatch(r"[\w+/=-]{20,}", value)) and looks_random(value)
        return takes_any_name and is_long_and_random and not is_public_name(name)
    if is_public_name(name.removesuffix("_ID")):  # Vault's SECRET_ID is a secret
        return False
    is_chosen = bool(re.search(r"[A-Z]\w*[a-z]\d{2,}$", value))  # Summer24
    return is_chosen or not is_words(re.sub(r"[\[\]{}\"'*@]", " ", value))
