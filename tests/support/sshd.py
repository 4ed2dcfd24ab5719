"""A real OpenSSH server on loopback, with keys and settings of its own. Nothing of the user's is read or changed."""

import contextlib
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

# As root, sshd insists on an account and an empty folder for its unprivileged half. A private mount namespace gives it
# both without touching the system.
IN_OWN_NAMESPACE = 'mount --bind "$0" /etc/passwd && mount -t tmpfs none /var && mkdir /var/empty && exec "$@"'


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def server_command(folder):
    sshd = os.path.realpath(shutil.which("sshd"))
    if os.geteuid() != 0:
        return [sshd]
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0:
        (folder / "passwd").write_text(f"root:*:0:0::{folder}:/bin/sh\nsshd:*:65534:65534::/var/empty:/bin/false\n")
        return ["unshare", "--mount", "sh", "-c", IN_OWN_NAMESPACE, folder / "passwd", sshd]
    if not Path("/usr/sbin/sshd").exists():
        if not os.environ.get("CI"):
            pytest.skip("as root in a container, sshd needs the system's openssh-server package")
        subprocess.run("apt-get update -qq && apt-get install -qqy openssh-server", shell=True, check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    return ["/usr/sbin/sshd"]


def children_of(pid):
    found = subprocess.run(["ps", "-o", "pid=,comm=", "--ppid", str(pid)], capture_output=True, text=True).stdout
    return [(int(line.split()[0]), line.split()[1]) for line in found.splitlines()]


class Sshd:
    """`programs` gets an `ssh` and an `scp` that are the real ones with this server's client settings."""

    def __init__(self, folder, programs, environment, sftp=True):
        folder.mkdir()
        for key in "host_key", "user_key":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"{getpass.getuser()}@127.0.0.1:{port}"
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
        variables = " ".join(f'"{name}={value}"' for name, value in {**environment, "HOME": folder}.items())
        (folder / "server").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
            f"StrictModes no\nPidFile none\nPasswordAuthentication no\nPermitUserRC no\nSetEnv {variables}\n"
            + ("Subsystem sftp internal-sftp\n" if sftp else "")
        )
        (folder / "client").write_text(
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )
        for name in "ssh", "scp":
            write_script(programs / name, f'exec {shlex.join([shutil.which(name), "-F", str(folder / "client")])} "$@"')
        command = [*server_command(folder), "-D", "-e", "-f", folder / "server"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        said = []
        while "Server listening" not in (line := self.process.stderr.readline()):
            said.append(line)
            assert line, f"sshd did not start: {said}"

    def stop(self):
        """Also drops the open connections, as a pulled cable would."""
        if self.process.poll() is not None:
            return
        sessions = children_of(self.process.pid)
        self.process.terminate()
        for pid, name in sessions:
            if name.startswith("sshd"):
                sessions += children_of(pid)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self.process.stderr.close()
