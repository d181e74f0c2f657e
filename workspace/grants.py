"""What a confined script may reach, at either level."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

from workspace.interpreter import installation_folders

# Neither all of /etc nor all of /usr: they hold password hashes, keys and other projects.
_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /nix/store
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/include /usr/local/share
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/services /etc/protocols /etc/mime.types
    /etc/os-release /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf
    /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies
    /sys/devices/system/cpu
"""


@dataclass(frozen=True)
class Grants:
    root: Path
    scratch: str
    python: str
    network: bool

    def readable(self) -> list[str]:
        system = _SYSTEM.split() + glob.glob("/etc/python3*")
        paths = dict.fromkeys(system + installation_folders(self.python, self.root))
        return [path for path in paths if os.path.exists(path)]
