"""Says why bubblewrap does not work on this Linux, and what makes it work."""

import os
import platform
from pathlib import Path

import config
from workspace.trusted_programs import find_program

# By the ID or ID_LIKE of /etc/os-release.
_INSTALLERS = {
    "debian": "apt install",
    "ubuntu": "apt install",
    "fedora": "dnf install",
    "rhel": "dnf install",
    "arch": "pacman -S",
    "suse": "zypper install",
    "alpine": "apk add",
}
_LOAD_PROFILE = (
    "sudo apt install apparmor-profiles && sudo cp "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_CONTAINER_SIGNS = (".dockerenv", "run/.containerenv")
# A setting that forbids user namespaces when it is 0, and a value that allows them.
_NAMESPACE_SETTINGS = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def bubblewrap_remedy(root: Path, system: Path = Path("/")) -> str:
    """One line, or "" if config.py has left bubblewrap out."""
    if "bubblewrap" not in config.SANDBOX_LEVELS:
        return ""
    is_installed = bool(find_program("bwrap", root))
    if any(os.path.exists(system / sign) for sign in _CONTAINER_SIGNS):
        if not is_installed:
            return (
                f"Bubblewrap stops more, but it is not installed. To try it: {_install_command()}. "
                "Most containers refuse it the user namespaces that it needs."
            )
        return (
            "Bubblewrap stops more, but a container refuses it the user namespaces that it needs; "
            "to use it, run Corral outside the container."
        )
    steps = [] if is_installed else [_install_command()]
    cause = "this system refuses it user namespaces" if is_installed else "it is not installed"
    if _setting(system, "kernel.apparmor_restrict_unprivileged_userns") == "1":
        cause = "AppArmor refuses it" if is_installed else cause
        if is_installed or not os.path.exists(system / "etc/apparmor.d/bwrap-userns-restrict"):
            steps.append(_LOAD_PROFILE)
    for name, value in _NAMESPACE_SETTINGS.items():
        if _setting(system, name) == "0":
            steps.append(f"sudo sysctl {name}={value}")
    if not steps:
        trial = "bwrap --unshare-all --ro-bind / / --proc /proc true"
        return f"Bubblewrap stops more, but it fails here. To see why: {trial}"
    return f"Bubblewrap stops more, but {cause}. To use it: {' && '.join(steps)}"


def _install_command() -> str:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    for name in f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split():
        if name in _INSTALLERS:
            return f"sudo {_INSTALLERS[name]} bubblewrap"
    return "install the package bubblewrap"


def _setting(system: Path, name: str) -> str:
    try:
        return (system / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:
        return ""
