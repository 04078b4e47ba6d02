"""What comes and goes leaves nothing behind."""

import os
from pathlib import Path

from clients import HANDSHAKE, connect, frame, request
from harness import IS_SANITIZED, KEY, Case, eventually

# The sanitizers hold freed memory back and find leaks by themselves, so there a tenth is enough and memory is not read.
SCALE = 10 if IS_SANITIZED else 1


def read_until(connection, marker, count):
    rest = b""
    while count > 0:
        received = connection.recv(1 << 20)
        assert received, "the connection was closed"
        count -= (rest + received).count(marker)
        rest = (rest + received)[1 - len(marker) :]


class Resources(Case):
    def descriptors(self):
        return len(os.listdir(f"/proc/{self.broker.process.pid}/fd"))

    def resident_bytes(self):
        return int(Path(f"/proc/{self.broker.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def come_and_go(self, count):
        auth = frame(request("session.auth", {"sessionId": "s", "token": KEY, "sandboxName": "a", "protocol": 2}))
        poll = frame(request("message.recv", {"wait": 60000}))
        for _ in range(count // 100):
            connections = [connect(str(self.broker.data / "run/broker.sock")) for _ in range(100)]
            for index, connection in enumerate(connections):
                connection.sendall(
                    [HANDSHAKE + auth + poll, HANDSHAKE + auth, HANDSHAKE + auth + poll[:9], b"POST /r"][index % 4]
                )
            for index, connection in enumerate(connections):
                read_until(connection, b'"ok":true', index % 4 != 3)
                connection.close()

    def test_after_100000_connections_descriptors_and_memory_are_back(self):
        self.serve().call("session.register", {"name": "a", "sandboxId": "x"})
        eventually(lambda: self.shoal_json("status")["connections"] == 1)
        descriptors = self.descriptors()
        self.come_and_go(1000)
        memory = self.resident_bytes()
        self.come_and_go(100000 // SCALE)
        eventually(lambda: self.descriptors() <= descriptors, "descriptors")
        if not IS_SANITIZED:
            eventually(lambda: self.resident_bytes() < memory + (1 << 20), "memory")

    def test_after_a_million_messages_redis_holds_only_the_retained_events(self):
        lead = self.serve("--durability", "everysec").team("a", protocol=1)
        agent = self.broker.join("a", protocol=1)
        burst = frame(request("message.send", {"to": "a", "type": "t", "payload": "x" * 126})) * 1000
        for _ in range(1000 // SCALE):
            lead.write(burst)
            read_until(lead.connection, b'"ok":true', 1000)
            read_until(agent.connection, b'"method":"message"', 1000)
        # 10,000 events of about 170 bytes, and a quiet journal is at most twice its state.
        eventually(
            lambda: int(self.broker.redis("memory", "usage", "shoal:default:{s}:journal", "samples", 0)) < 4 << 20
        )
        self.assertEqual(self.broker.redis("dbsize"), "2")
