"""Images from a prompt or a tool reach the model, which is scripted."""

import base64
import io
import os
import struct
import zlib

import pytest
from fake_server import read
from helpers import journals, put
from PIL import Image

from workspace.errors import ToolError
from workspace.files.images import prepared


def picture(size=(40, 30), kind="PNG", mode="RGB", **options):
    saved = io.BytesIO()
    Image.new(mode, size, "red").save(saved, kind, **options)
    return saved.getvalue()


def images_sent(gemini):
    parts = [part for each in gemini.requests[-1]["contents"] for part in each["parts"]]
    return [base64.urlsafe_b64decode(p["inlineData"]["data"]) for p in parts if "inlineData" in p]


def test_they_are_sent_saved_once_and_survive_a_resume(corral, gemini, ws):
    shot = picture()
    put(ws, {"shot.png": shot})
    gemini.play([read("shot.png"), read("shot.png")], "done", "again")
    ran = corral("-C", ws, "what is in @shot.png?")
    assert images_sent(gemini) == [shot] * 3 and ran.err.count("Masking cannot see") == 1
    assert base64.b64encode(shot)[:40].decode() not in journals()[0].read_text()
    assert len(list((journals()[0].parents[1] / "contents").iterdir())) == 1
    (ws / "shot.png").unlink()
    before = gemini.requests[-1]["contents"]
    corral("--prune", 30)
    assert corral("-C", ws, "--continue", "and now?").code == 0
    assert gemini.requests[-1]["contents"][: len(before)] == before


def test_the_classic_set_still_reads_no_image(corral, gemini, ws):
    put(ws, {"shot.png": picture()})
    gemini.play(read("shot.png"), "done")
    corral("task")
    assert "Binary file" in gemini.results()[0] and not images_sent(gemini)


@pytest.mark.parametrize(
    "dropped",
    ["'{}/my shot.png' ", "{}/my\\ shot.png", '"{}/my shot.png"', "file://{}/my%20shot.png"],
)
@pytest.mark.parametrize("is_typed", [True, False])
def test_only_a_person_can_drop_one_from_outside(session, gemini, tmp_path, dropped, is_typed):
    if os.name == "nt" and not dropped.startswith('"'):
        pytest.skip("Windows' terminals drop a path in double quotes")
    put(tmp_path, {"desktop/my shot.png": picture()})
    mine = session()
    mine.configure(is_typed=is_typed)
    gemini.play("done")
    mine.prompt(f"it's this: {dropped.format(tmp_path / 'desktop')}")
    assert len(images_sent(gemini)) == is_typed and not mine.questions


@pytest.mark.parametrize(
    ("data", "kind", "size"),
    [
        (picture((4000, 1000)), "PNG", (2000, 500)),
        (picture((3000, 6000), "JPEG"), "JPEG", (1000, 2000)),
        (picture(kind="GIF"), "PNG", (40, 30)),
        (picture(kind="BMP"), "PNG", (40, 30)),
        (picture(kind="WEBP"), "WEBP", (40, 30)),
        (picture((2400, 10), "JPEG", "CMYK"), "JPEG", (2000, 8)),
    ],
    ids=range(6),
)
@pytest.mark.slow
def test_what_is_sent_suits_every_server(data, kind, size):
    image = prepared(data)
    sent = Image.open(io.BytesIO(image.data))
    assert (sent.format, sent.size, image.mime_type) == (kind, size, f"image/{kind.lower()}")


def test_a_photo_is_turned_upright_and_noise_is_made_to_fit(monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert Image.open(io.BytesIO(prepared(picture(kind="JPEG", exif=exif)).data)).size == (30, 40)
    monkeypatch.setattr("workspace.files.images.MAX_IMAGE_BYTES", 30_000)
    noise = io.BytesIO()
    Image.effect_noise((200, 200), 99).convert("RGB").save(noise, "PNG")
    assert len(prepared(noise.getvalue()).data) <= 30_000 < noise.tell()


def test_a_png_is_sent_without_metadata_that_is_damaged():
    damaged = struct.pack(">I", 3) + b"tEXta\0b" + bytes(4)
    assert prepared(picture()[:33] + damaged + picture()[33:]).data == picture()


def claiming(side):
    header = b"IHDR" + struct.pack(">II", side, side) + picture()[24:29]
    return picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "broken"),
        (b"<svg/>", "broken"),
        (picture()[:60], "broken"),
        (claiming(9000), "pixels"),
        (claiming(99999), "pixels"),
    ],
    ids=range(5),
)
def test_a_broken_or_enormous_one_is_refused(data, reason):
    with pytest.raises(ToolError, match=reason):
        prepared(data)
