import pytest
from helpers import put

from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.search_files import search_files
from functions.write_file import write_file


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("shift_jis", "電話番号を表示する"),
        ("euc_jp", "電話番号を表示する"),
        ("gbk", "计算订单的总价"),
        ("big5", "計算訂單的總價"),
        ("euc_kr", "주문의 합계를 계산한다"),
        ("cp1251", "Считает сумму заказа"),
        ("koi8_r", "Считает сумму заказа"),
        ("cp1250", "Spočítá součet řádků"),
    ],
)
def test_legacy_source_is_read_searched_and_edited_in_its_encoding(ws, name, words):
    text = f"// {words}\nint d = 1;\n"
    put(ws, {"a.c": text.encode(name)})
    shown = get_file_content(ws, "a.c")
    assert shown.startswith(text) and "is a guess" in shown
    assert search_files(ws, words[:3]).startswith(f"a.c:1: // {words}")
    assert "is a guess" in edit_file(ws, "a.c", "d", "n", replace_all=True)
    edit_file(ws, "a.c", "1;", f"1; // {words}")
    expected = text.replace("d", "n").replace("1;", f"1; // {words}")
    assert (ws / "a.c").read_bytes() == expected.encode(name)


@pytest.mark.parametrize(
    "data",
    [
        b"# \xfb\xfc" + "橋さんの電話\nx = 1\n".encode("cp932"),  # a character with two codes
        "x = 1\n# 日本".encode()[:-1],
    ],
)
def test_a_file_that_would_not_be_saved_as_it_was_is_read_but_not_changed(ws, data):
    put(ws, {"f": data})
    assert "x = 1" in get_file_content(ws, "f")
    assert "would alter other bytes" in edit_file(ws, "f", "1", "2")
    assert (ws / "f").read_bytes() == data


def test_a_stray_byte_in_utf8_survives(ws):
    data = "café\n".encode() + b"\xff\nd = 1\n"
    put(ws, {"f": data})
    write_file(ws, "f", get_file_content(ws, "f").replace("= 1", "= 2"))
    assert "no UTF-8" in edit_file(ws, "f", "d", "n")
    assert (ws / "f").read_bytes() == data.replace(b"d = 1", b"n = 2")


def test_python_that_would_misread_its_new_text_gets_a_warning(ws):
    put(ws, {"a.py": "# coding: latin-1\nx = 'e'\n"})
    assert "Warning: its coding line names another" in edit_file(ws, "a.py", "'e'", "'é'")


def test_a_bom_is_kept_beside_a_coding_line(ws):
    head = "#!/bin/python\n# coding: utf-8\n"
    put(ws, {"a.py": f"\ufeff{head}x = 1\n"})
    assert get_file_content(ws, "a.py") == f"{head}x = 1\n"
    write_file(ws, "a.py", f"{head}x = 2\n")
    assert (ws / "a.py").read_bytes() == f"\ufeff{head}x = 2\n".encode()


@pytest.mark.parametrize(
    "data", [b"a\0b", b"one\0two\n", "é\0".encode(), b"some text\n" * 50 + b"\0"]
)
def test_a_file_with_a_nul_is_binary(ws, data):
    put(ws, {"f": data})
    assert "Binary file" in get_file_content(ws, "f")
