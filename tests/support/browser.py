"""Finding Chromium, and running the Playwright scripts under web/ in it."""

import os
import shutil
import subprocess
from pathlib import Path

WEB = Path(__file__).resolve().parents[2] / "web"


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


def find_or_install_chromium() -> str | None:
    """The Chromium on PATH. Where there is none, installs Debian's if that needs no password; else None."""
    if not find_chromium() and shutil.which("apt-get"):
        sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        if shutil.which(apt[0]):
            subprocess.run([*apt, "update"], check=False)
            subprocess.run([*apt, "install", "--yes", "--no-install-recommends", "chromium"], check=False)
    return find_chromium()


def run_node(chromium: str, *arguments: object, **variables: object) -> subprocess.CompletedProcess[str]:
    """Runs node in web/, after installing its packages if the lock file is newer than they are."""
    installed = WEB / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (WEB / "package-lock.json").stat().st_mtime:
        subprocess.run(["npm", "ci", "--silent"], cwd=WEB, check=True)
    environment = {**os.environ, "CHROMIUM": chromium, **{name: str(value) for name, value in variables.items()}}
    command = ["node", *map(str, arguments)]
    return subprocess.run(command, cwd=WEB, env=environment, capture_output=True, text=True, timeout=900, check=False)
