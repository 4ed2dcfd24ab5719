"""`server.py serve SOCKET` imports the tools once and forks for each call; `server.py SOCKET TOOL ...` makes a call."""

import marshal
import os
import socket
import sys


def call(address, arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(address)
        request = arguments, os.getcwd(), {"STAND_IN": os.environ["STAND_IN"], "STAND_IN_CLIENT": str(os.getpid())}
        socket.send_fds(link, [marshal.dumps(request)], [1, 2])
        return (link.recv(1) or b"\1")[0]


def answer(link, tools):
    import threading
    import traceback

    message, streams, _, _ = socket.recv_fds(link, 1 << 16, 2)
    arguments, folder, environment = marshal.loads(message)
    os.dup2(streams[0], 1)
    os.dup2(streams[1], 2)
    os.chdir(folder)
    os.environ.update(environment)
    # The tool ends when its caller is killed.
    threading.Thread(target=lambda: (link.recv(1), os._exit(1)), daemon=True).start()
    status = 1
    try:
        tools[arguments[0]](arguments[1:])
        status = 0
    except SystemExit as stop:
        print(stop.code, file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    link.send(bytes([status]))
    os._exit(0)


def serve(address):
    import signal

    from snpe import TOOLS

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while True:
            with listener.accept()[0] as link:
                if os.fork() == 0:
                    answer(link, TOOLS)


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if sys.argv[1] == "serve" else call(sys.argv[1], sys.argv[2:]))
