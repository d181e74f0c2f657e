"""What a confined command may reach, at either level."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# Neither all of /etc nor all of /usr: they hold password hashes, keys and other projects.
_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /nix/store
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/include /usr/local/share
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/services /etc/mime.types
    /etc/os-release /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem
    /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates
    /sys/devices/system/cpu
"""
_FOR_NETWORK = """
    /etc/resolv.conf /etc/protocols /etc/ssl/openssl.cnf /etc/crypto-policies
"""


class Grants(NamedTuple):
    root: Path  # writable, as is `scratch`
    scratch: str
    programs: Sequence[str] = ()  # folders to read and run, besides the system's
    links: Sequence[str] = ()  # symbolic links on the way to those programs
    network: bool = False

    def readable(self) -> list[str]:
        system = (_SYSTEM + _FOR_NETWORK if self.network else _SYSTEM).split()
        return [path for path in dict.fromkeys([*system, *self.programs]) if os.path.exists(path)]
