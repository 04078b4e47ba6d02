"""The `sbx` program of docker_sbx.py: it hands its command line to the stand-in, and joins their streams."""

import json
import os
import socket
import struct
import sys
import threading

EXIT = 3


def send_input(connection):
    try:
        while data := os.read(0, 1 << 16):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def main(port, *argv):
    body = json.dumps({"argv": argv, "cwd": os.getcwd(), "env": dict(os.environ)})
    verb = argv[0] if argv and argv[0].isalpha() else "unknown"
    connection = socket.create_connection(("127.0.0.1", int(port)))
    head = f"POST /sbx/{verb} HTTP/1.1\r\nContent-Type: application/json\r\nConnection: close\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    reply = connection.makefile("rb")
    is_accepted = b" 200 " in reply.readline()
    while reply.readline().strip():
        pass
    if not is_accepted:
        return "ERROR: " + (reply.read().decode() or "lost the connection to sandboxd")
    while len(header := reply.read(5)) == 5:
        stream, size = struct.unpack(">BI", header)
        if stream == EXIT:
            return size
        if stream == 0:
            threading.Thread(target=send_input, args=(connection,), daemon=True).start()
        else:
            output = (sys.stdout if stream == 1 else sys.stderr).buffer
            output.write(reply.read(size))
            output.flush()
    return "ERROR: lost the connection to sandboxd"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
