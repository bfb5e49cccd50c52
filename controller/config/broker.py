"""Where the broker is, and how to log in to it."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from headend.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    """Holds where the password is, never the password, so that it is safe to log."""

    host: str = "127.0.0.1"
    port: int = 1883
    tls: bool = False
    embedded: bool = False
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    queue_limit: int | None = None
    """How many messages it keeps for the daemon before it drops any."""

    def __post_init__(self) -> None:
        if self.password_file and self.password_env:
            raise ValueError("give the password in a file or in the environment, not both")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs a username; add one")
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("certificates are given but the url has no TLS; start it mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("a key file needs its certificate file; add it")
        if self.embedded and (self.tls or self.host not in ("127.0.0.1", "localhost")):
            raise ValueError("the embedded broker serves only mqtt://127.0.0.1; use Mosquitto")

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def password(self) -> str | None:
        if self.password_env:
            if self.password_env not in os.environ:
                raise InputError(
                    "The environment variable named for the broker's password is not set. "
                    "Set it, and check that the setting holds its name, not the password."
                )
            return os.environ[self.password_env]
        if self.password_file:
            try:
                return self.password_file.read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", "not UTF-8")
                raise InputError(
                    f"{self.password_file}: cannot read the broker's password ({cause}). "
                    "Check the file's name and permissions."
                ) from None
        return None

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.tls:
            return None
        file = self.ca_file
        try:
            context = ssl.create_default_context(cafile=file)
            if file := self.cert_file:
                context.load_cert_chain(file, self.key_file, password=b"")
        except OSError as error:
            raise InputError(
                f"{file}: cannot load the certificate or its key ({error.strerror}). "
                "Give readable PEM files, with no passphrase."
            ) from error
        return context


def parse_url(url: str) -> tuple[str, int, bool]:
    """Host, port and whether to use TLS. No error repeats the url, which may hold a password."""
    if "@" in url:
        raise ValueError(
            "keep credentials out of the url; give a username, and the password in a file or "
            "the environment"
        )
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.hostname.encode("idna") and parts.path in ("", "/"):
            usual_port = _PORTS[parts.scheme]
            return parts.hostname, parts.port or usual_port, parts.scheme == "mqtts"
    except (KeyError, ValueError):
        pass
    raise ValueError("write the url as mqtt://host:1883, or mqtts://host:8883 for TLS")
