"""Finding a stock Chromium or Firefox, and running the scripts under web/ with node."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

WEB = Path(__file__).resolve().parents[2] / "web"
# The names of each engine's program. Debian's package has the first.
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


def find_browser(engine: str) -> str | None:
    return next(filter(None, map(shutil.which, PROGRAMS[engine])), None)


def find_or_install_browser(engine: str) -> str | None:
    """The one on PATH. Where there is none, installs Debian's if that needs no password; else None."""
    if not find_browser(engine) and shutil.which("apt-get"):
        sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        if shutil.which(apt[0]):
            subprocess.run([*apt, "update"], check=False)
            subprocess.run([*apt, "install", "--yes", "--no-install-recommends", PROGRAMS[engine][0]], check=False)
    return find_browser(engine)


def install_packages() -> None:
    """If the lock file is newer than they are. Tests in other processes wait for it."""
    installed = WEB / "node_modules" / ".package-lock.json"
    with (WEB / "package-lock.json").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not installed.exists() or installed.stat().st_mtime < os.fstat(lock_file.fileno()).st_mtime:
            subprocess.run(["npm", "ci", "--silent"], cwd=WEB, check=True)


def run_node(*arguments: object, **variables: object) -> subprocess.CompletedProcess[str]:
    install_packages()
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    command = ["node", *map(str, arguments)]
    return subprocess.run(command, cwd=WEB, env=environment, capture_output=True, text=True, timeout=900, check=False)
