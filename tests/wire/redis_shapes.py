"""Real Redis servers over TCP: alone, replicated under Sentinels, and as a Redis Cluster."""

import fcntl
import shutil
import signal
import subprocess

from clients import PATIENCE
from harness import end_process, eventually, own_address

PASSWORD = "p@ss,word"
PASSWORD_IN_URL = "p%40ss%2Cword"


class Server:
    def __init__(self, directory, address, lines, program="redis-server", arguments=()):
        directory.mkdir(parents=True)
        self.directory, self.address, self.name = directory, address, "{}:{}".format(*address)
        self.command_line = [program, str(directory / "server.conf"), *arguments]
        common = [f"bind {address[0]}", f"bind-source-addr {address[0]}", f"port {address[1]}", "logfile log"]
        (directory / "server.conf").write_text("\n".join([*common, f"requirepass {PASSWORD}", *lines, ""]))
        self.start()

    def start(self, *arguments):
        self.process = subprocess.Popen([*self.command_line, *map(str, arguments)], cwd=self.directory)
        eventually(lambda: self.command("ping") == "PONG", f"the server at {self.name}")

    def kill(self):
        if self.process.returncode is None:
            end_process(self.process)

    def command(self, *words):
        login = ["-h", self.address[0], "-p", str(self.address[1]), "--no-auth-warning", "-a", PASSWORD]
        done = subprocess.run(
            ["redis-cli", *login, *map(str, words)], capture_output=True, timeout=PATIENCE, check=False
        )
        return done.stdout.decode(errors="replace").strip()


class Shape:
    """Servers that end together. `addresses` gives each new one its own."""

    def __init__(self, directory, program="redis-server", addresses=own_address):
        self.directory, self.program, self.addresses = directory, program, addresses
        self.servers = []

    def add(self, *lines, arguments=()):
        directory = self.directory / f"server{len(self.servers)}"
        self.servers.append(Server(directory, self.addresses(), lines, self.program, arguments))
        return self.servers[-1]

    def add_store(self, *lines):
        return self.add('save ""', "appendonly yes", f"masterauth {PASSWORD}", "repl-diskless-sync-delay 0", *lines)

    def end(self):
        for server in self.servers:
            server.kill()


class Replicated(Shape):
    def start(self, replica_count=2, sentinel_count=3):
        master = self.add_store()
        self.stores = [
            master,
            *(self.add_store("replicaof {} {}".format(*master.address)) for _ in range(replica_count)),
        ]
        eventually(lambda: master.command("info", "replication").count("state=online") == replica_count)
        watch = [
            "sentinel monitor main {} {} {}".format(*master.address, sentinel_count // 2 + 1),
            f"sentinel auth-pass main {PASSWORD}",
            "sentinel down-after-milliseconds main 1500",
            "sentinel failover-timeout main 3000",
        ]
        self.sentinels = [self.add(*watch, arguments=["--sentinel"]) for _ in range(sentinel_count)]
        hosts = ",".join(sentinel.name for sentinel in self.sentinels)
        self.url = f"redis+sentinel://:{PASSWORD_IN_URL}@{hosts}/main?sentinel-auth={PASSWORD_IN_URL}"
        return self

    def master(self):
        name = ":".join(self.sentinels[-1].command("sentinel", "get-master-addr-by-name", "main").split())
        return next(store for store in self.stores if store.name == name)

    def is_whole(self):
        sentinel, replica_count = self.sentinels[-1], len(self.stores) - 1
        replicas = sentinel.command("sentinel", "replicas", "main")
        return (
            self.master().command("info", "replication").count("state=online") == replica_count
            and replicas.count("flags\nslave\n") == replica_count
            and sentinel.command("sentinel", "ckquorum", "main").startswith(f"OK {len(self.sentinels)}")
        )

    def depose_master(self, how):
        """Returns it once the Sentinels have chosen another."""
        eventually(self.is_whole, "the replicas and Sentinels to be ready")
        old = self.master()
        old.kill() if how == "kill" else old.process.send_signal(signal.SIGSTOP)
        eventually(lambda: self.master() is not old, "a failover")
        return old

    def bring_back(self, store):
        if store.process.returncode is None:
            store.process.send_signal(signal.SIGCONT)
            store.command("replicaof", *self.master().address)
        else:
            store.start("--replicaof", *self.master().address)


class Sharded(Shape):
    def start(self, count=3):
        self.masters = [self.add_store("cluster-enabled yes") for _ in range(count)]
        for index, master in enumerate(self.masters):
            master.command("cluster", "addslotsrange", 16384 * index // count, 16384 * (index + 1) // count - 1)
            master.command("cluster", "set-config-epoch", index + 1)
            for other in self.masters[:index]:
                master.command("cluster", "meet", *other.address)
        eventually(lambda: all("cluster_state:ok" in master.command("cluster", "info") for master in self.masters))
        self.url = f"redis://:{PASSWORD_IN_URL}@{self.masters[0].name}"
        return self

    def add_replica(self, master):
        replica = self.add_store("cluster-enabled yes")
        for other in self.masters:
            replica.command("cluster", "meet", *other.address)
        eventually(lambda: replica.command("cluster", "replicate", master.command("cluster", "myid")) == "OK")
        eventually(lambda: "state=online" in master.command("info", "replication"), "the replica")
        eventually(lambda: "cluster_state:ok" in replica.command("cluster", "info"))
        return replica

    def move_slot(self, key):
        """Moves the key's slot to another master in steps, as redis-cli does. Yields after each."""
        slot = self.masters[0].command("cluster", "keyslot", key)
        source = next(master for master in self.masters if master.command("exists", key) == "1")
        target = self.masters[self.masters.index(source) - 1]
        source_id, target_id = (master.command("cluster", "myid") for master in (source, target))
        target.command("cluster", "setslot", slot, "importing", source_id)
        source.command("cluster", "setslot", slot, "migrating", target_id)
        yield
        for moved in sorted(source.command("cluster", "getkeysinslot", slot, 100).split()):
            assert source.command("migrate", *target.address, moved, 0, 30000, "auth", PASSWORD) == "OK"
            yield
        for master in [target, *self.masters]:
            master.command("cluster", "setslot", slot, "node", target_id)
        yield


def find_valkey(directory):
    """Its program, from the PATH or from conda-forge into the directory; or None."""
    program = directory / "bin/valkey-server"
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which("valkey-server") and not program.exists() and shutil.which("micromamba"):
            command = ["micromamba", "create", "-q", "-y", "-p", str(directory), "-c", "conda-forge", "valkey-server"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    return shutil.which("valkey-server") or (str(program) if program.exists() else None)
