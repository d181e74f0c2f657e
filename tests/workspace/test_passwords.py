"""Passwords that people chose are masked, and harmless text near a secret's name is not."""

import json
from pathlib import Path

import pytest
from fake_server import call, edit, read, write
from helpers import journals, put, sh

from benchmarks.masking import SLOT, MadeUp, missed_passwords, read_forms
from workspace.secrets.masking import Masker

FOLDER = Path(__file__).parents[2] / "benchmarks/forms/passwords"
FORMS = read_forms(FOLDER / "tuning.txt")
PASSWORD = "Marigold2019!"
SETTINGS = f'DB = {{\n    "PASSWORD": "{PASSWORD}",\n    "PORT": 1,\n}}\n'
RANDOM = MadeUp(3)


def test_a_chosen_password_is_masked_in_every_form_and_can_be_written_back():
    for label, form in FORMS:
        for masker in (Masker({}), Masker({}).for_file(label.partition(" @ ")[2])):
            text = form.replace(SLOT, PASSWORD)
            masked = masker.mask(text)
            assert "Marigold" not in masked and masker.mask(masked) == masked, label
            assert masker.restore(masked, text) == text, label


@pytest.mark.slow
@pytest.mark.parametrize("knows_file", [True, False])
def test_few_chosen_passwords_get_through(knows_file):
    passwords = (FOLDER / "tuning_passwords.txt").read_text(encoding="utf-8").splitlines()
    missed = list(missed_passwords(FORMS, passwords, knows_file))
    assert len(missed) < 0.05 * len(FORMS) * len(passwords)


def test_a_password_reaches_the_model_by_no_route_and_survives_an_edit(act, gemini, ws):
    put(ws, {"settings.py": SETTINGS})
    *shown, edited = act(
        [sh("cat settings.py"), read("settings.py"), call("search_files", pattern="PASS")],
        edit("settings.py", '"PORT": 1', '"PORT": 2'),
    )
    assert all("[masked:" in each for each in shown) and edited.startswith("Successfully")
    assert PASSWORD not in gemini.sent() + act.ran.out + journals()[0].read_text()
    assert (ws / "settings.py").read_text() == SETTINGS.replace(": 1", ": 2")


def test_tests_and_examples_keep_their_passwords_also_in_output(act, ws):
    put(ws, {"tests/test_login.py": SETTINGS, "examples/a.yml": "password: Tulip1999\n"})
    put(ws, {"padding.txt": "text\n" * 2000})  # so that nothing is attached
    results = act(
        [sh("cat tests/test_login.py"), read("examples/a.yml")],
        write("tests/test_new.py", 'login(password="Daisy2001!")\n'),
        read("tests/test_new.py"),
    )
    assert PASSWORD in results[0] and "Tulip1999" in results[1] and "Daisy2001!" in results[3]
    assert "[masked:" not in journals()[0].read_text()


def test_a_real_password_is_masked_even_if_a_test_has_it_too(ws):
    put(ws, {"tests/test_db.py": SETTINGS, "settings.py": SETTINGS})
    masker = Masker({})
    masker.root = ws
    assert PASSWORD not in masker.mask(SETTINGS)
    assert PASSWORD not in masker.for_file("tests/test_db.py").mask(SETTINGS)


def test_the_private_parts_of_a_web_key_are_masked_and_the_public_ones_are_not():
    private = {name: RANDOM.text(43) for name in ("d", "p", "q", "dp", "dq", "qi", "k")}
    public = {name: RANDOM.text(43) for name in ("kid", "n", "x", "y")}
    key = {"keys": [private | {"kty": "RSA"} | public]}
    for text in (json.dumps(key), json.dumps(key, indent=2), json.dumps(json.dumps(key))):
        masked = Masker({}).mask(text)
        assert not any(value in masked for value in private.values())
        assert all(value in masked for value in public.values())


@pytest.mark.parametrize(
    "text",
    [
        f'deploy_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{RANDOM.text(43)} ann@laptop"',
        f'SIGNING_KEY = """-----BEGIN PUBLIC KEY-----\n{RANDOM.text(64)}\n{RANDOM.text(60)}\n"""',
        f'jwt_key: "MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA{RANDOM.text(300)}"',
        "token = <Token object at 0x7f3a9c2d41b0>",
        "assert <auth.Token object at 0x7f3a9c2d41b0> == <Secret at 0x00007f3a9c2d41b0>",
        "expected: com.shop.AccessToken@6d06d69c",
        "token expired 2026-03-14T09:26:53.589Z",
        "Stopped at --max-tokens 100. Go on with: corral --resume 20270101-014512-9fc3ab",
        "password = hash_password(form.password1)\nuser.password = password2\n",
        'password = password.encode("latin1")\nif (typeof password === "function") {',
        'fields = ["username", "password", "address_line_1"]',
        '{"password": "This field is required.", "old_password": "Enter your password"}',
        'password: ${DB_PASSWORD}\npassword: "{{ vault_db_password }}"\npassword: changeme',
        "    password: Optional[str] = None\n  password: string;\n",
        '<input type="password" name="password" id="password1">',
        "--- PASS: TestParse2 (0.00s)\nPASS src/login2.test.js\nPWD=/srv/app2024\n",
        'FATAL:  password authentication failed for user "shop_2024"',
        "POSTGRES_USER: bookshop\nPOSTGRES_PASSWORD: bookshop\n",
        '{ title: "Password", tab: 1 },\n{ value: "danger-zone" },',
        '<b>Reset password</b><i style="background-color:#f4f7f6;margin:0">',
        "#define STATUS_WRONG_PASSWORD ((NTSTATUS) 0xC0000149L)",
        "\tPassword: &password,\n",
        "a1b2c3d Reset the password form (#1204)\n",
    ],
)
def test_harmless_text_is_left_alone(text):
    assert Masker({}).mask(text) == text


def test_the_command_that_resumes_a_run_is_printed_whole(corral, gemini, ws):
    gemini.play(read("a"), read("b"), "done")
    ran = corral("-C", ws, "--max-tokens", "1", "task")
    assert "--resume" in ran.err and "[masked:" not in ran.err
