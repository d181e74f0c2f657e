"""Which servers are trusted over TLS."""

import pytest
from helpers import self_signed, spawn


@pytest.fixture
def certificate(gemini, tmp_path, monkeypatch):
    """Puts the server behind TLS, with a certificate that nobody trusts."""
    context, certificate = self_signed(tmp_path)
    gemini.use_tls(context)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", gemini.url)
    gemini.play("over TLS")
    return certificate


@pytest.mark.slow
def test_the_key_goes_only_to_a_trusted_server(certificate, gemini, ws, monkeypatch):
    said = spawn("task").communicate()[1]
    assert "SSL_CERT_FILE" in said and "Retrying" not in said and not gemini.requests
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "over TLS" in spawn("task").communicate()[0]


@pytest.mark.slow
def test_unreadable_certificates_get_one_line(gemini, ws, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    agent = spawn("task")
    (line,) = agent.communicate()[1].splitlines()
    assert agent.returncode == 1 and "Check SSL_CERT_FILE" in line
