"""What a sandbox is granted and denied: system calls, the network, secrets, and what it may pass on."""

import errno
import hashlib
import json
import os
import platform
import shutil

from contract import OnDocker, OnLocal, OnLocalImage, encode
from harness import BUILD, Case, eventually
from network import PRIVATE, PUBLIC, isolated
from origin import Origin, make_certificate
from test_sandboxes import NOBODY, processes_in

TRY_CALLS = r"""
import ctypes, json, os, socket, threading
libc = ctypes.CDLL(None, use_errno=True)
def cause(action, *arguments):
    try:
        return ctypes.get_errno() if action(*arguments) == -1 else 0
    except OSError as error:
        return error.errno
open("file", "w").close()
print(json.dumps({
    "user namespace": cause(libc.unshare, 0x10000000),
    "keyring": cause(libc.syscall, %d, 0, -3, 1),
    "io_uring": cause(libc.syscall, 425, 1, 0),
    "vsock": cause(socket.socket, socket.AF_VSOCK),
    "set-user-id": [cause(os.chmod, "file", 0o4755), cause(os.open, "new", os.O_CREAT, 0o4755)],
    "ordinary": [cause(os.chmod, "file", 0o755), cause(threading.Thread().start), cause(socket.if_nameindex)],
}))
"""


class Local(OnLocal):
    def test_the_filter_denies_what_is_dangerous_and_leaves_the_rest(self):
        self.create()
        keyctl = {"x86_64": 250}.get(platform.machine(), 219)
        self.assertEqual(
            json.loads(self.say(["python3", "-c", TRY_CALLS % keyctl])),
            {
                "user namespace": errno.EPERM,
                "keyring": errno.EPERM,
                "io_uring": errno.ENOSYS,
                "vsock": errno.EAFNOSUPPORT,
                "set-user-id": [errno.EPERM] * 2,
                "ordinary": [0] * 3,
            },
        )

    def test_a_link_left_in_a_snapshot_cannot_become_a_mount_point(self):
        self.create()
        self.say(f"ln -s /oldroot{self.directory} out")
        self.do("snapshot", snapshotId="trap")
        mounts = [{"host": "/usr/share", "guest": "/workspace/out/made", "readOnly": True}]
        self.assertIn("link", self.refusal("spawn_failed", self.create, "next", snapshot="trap", mounts=mounts).message)
        self.assertFalse((self.directory / "made").exists())

    def test_standalone_sandboxes_are_in_no_session_and_the_brokers_own_cannot_be_changed(self):
        self.create()
        self.assertEqual(self.say("ls /run/shoal; env | grep -c SHOAL_TOKEN; true"), "bin\n0")
        self.assertEqual(self.api.call("session.list"), {"sessions": []})
        self.refusal(-32602, self.api.call, "session.create", sessionId="@mine")
        self.refusal("forbidden", self.api.call, "session.close", sessionId="@sandboxes")
        self.refusal("unsupported", self.create, "other", grants=["spawn"])
        self.assertIn("box", self.shoal("events", "--session", "@sandboxes").stdout)

    def test_a_sub_agent_inherits_limits_and_gets_no_grant_that_its_parent_lacks(self):
        self.needs_limits()
        self.environment["MODEL_KEY"] = "the-real-key"
        self.shoal("volume", "create", "data")
        refused = [
            "--allow-host other.test",
            "--network host",
            "--port 80",
            "--image /usr",
            "--user root",
            "--skill any",
            "--snapshot any",
            "--volume data:/d",
            "--provider docker",
            "--secret MODEL_KEY@http://other.test",
        ]
        script = "".join(
            f"shoal-agent spawn x {flags} -- true 2>&1 | grep -Eq 'agent (can|has|may)' || echo '{flags}'\n"
            for flags in refused
        )
        script += """shoal-agent spawn child --memory 1G --allow-host a.site.test --volume data:/d:ro \
            --secret MODEL_KEY -- sh -c 'echo $MODEL_BASE_URL' >/dev/null; shoal-agent logs -f child"""
        grants = ["--grant", "spawn", "--memory", "64M", "--allow-host", "*.site.test", "--volume", "data:/d:ro"]
        self.spawn("parent", script, *grants, "--secret", "MODEL_KEY@http://model.test")
        self.end_of("parent")
        self.assertEqual(self.shoal("logs", "parent").stdout, "http://127.0.0.1:7463/MODEL_KEY\n")
        self.assertEqual(self.shoal_json("sandbox get", "child")["resources"], {"memory": 64})

    def test_a_sub_agent_gets_no_accounts_of_its_parents_making_and_shows_no_secret(self):
        self.environment["TOKEN"] = "the-value"
        shared = self.write("shared/passwd", "").parent
        script = f"""shoal-agent spawn x --mount {shared}:/etc -- true 2>&1 | grep -o 'cannot move a mount'
            shoal-agent spawn child -e COPY=$TOKEN -- sh -c 'echo $COPY' >/dev/null; shoal-agent wait child >&2"""
        self.spawn("parent", script, "--grant", "spawn", "--secret", "TOKEN", "--mount", f"{shared}:{shared}")
        self.end_of("parent")
        self.assertEqual(self.shoal("logs", "parent").stdout, "cannot move a mount\n")
        self.assertEqual(self.shoal("logs", "child").stdout, "***REDACTED***\n")

    def test_a_team_file_takes_every_setting_and_names_the_line_of_a_bad_one(self):
        self.environment["TOKEN"] = "the-value"
        team = """secrets: [TOKEN]
agents:
  a:
    command: echo $TOKEN $(id -un) $HTTPS_PROXY
    user: worker
    idle_timeout: 1m
    {}"""
        said = self.shoal("run", self.write("team.yaml", team.format("allow-hosts: [site.test]"))).stdout
        self.assertIn("***REDACTED*** worker http://127.0.0.1:7463", said)
        for line in [
            "cpus: many",
            "memory: 512",
            "allow-hosts: [https://x.test/]",
            "ports: [http]",
            "secrets: [UNSET]",
        ]:
            self.assertIn("team.yaml:7: ", self.shoal("run", self.write("team.yaml", team.format(line)), code=2).stderr)
        self.assertNotIn("hunter2", self.shoal("run", "--secret", "TOKEN=hunter2", "--", "true", code=2).stderr)


class Image(OnLocalImage):
    def test_the_image_is_writable_and_never_changes_even_without_overlays(self):
        real = shutil.which("bwrap")
        self.write_program(
            "bin/bwrap", f'case "$*" in *--help*) exit 0 ;; *--overlay*) exit 1 ;; esac; exec {real} "$@"'
        )
        for path in ["/usr/bin:/bin", f"{self.directory}/bin:/usr/bin:/bin"]:
            self.broker.stop()
            self.broker.environment["PATH"] = path
            self.broker.start()
            script = "rm /bin/ls; echo $(id -un) >/etc/new; cat /etc/new"
            self.assertEqual(self.shoal("run", "--image", "image", "--", "sh", "-c", script).stdout, "root\n")
            self.assertTrue(
                (self.directory / "image/bin/ls").exists() and not (self.directory / "image/etc/new").exists()
            )
        self.assertIn("--provider docker", self.shoal("run", "--image", "debian:12", "--", "true", code=1).stderr)


class OrdinaryUser(Case):
    def test_l2_a_limit_that_cannot_be_enforced_is_refused_and_the_rest_works(self):
        if os.geteuid() != 0:
            self.skipTest("it takes root to become a user that certainly has no cgroup")
        shutil.copytree(BUILD / "bin", self.directory / "bin")
        os.chown(self.directory, NOBODY, NOBODY)
        lead = self.serve(program=self.directory / "bin/shoal", user=NOBODY).join()
        marker = self.directory / "ran"
        refused = self.refusal(
            "unsupported", lead.call, "session.spawn", name="a", command=f"touch {marker}", resources={"memory": 64}
        )
        self.assertRegex(refused.message, "limit on memory.*cgroup")
        self.shoal("spawn", "a", "--", "sh", "-c", "mkdir -p shut/in; chmod 0 shut/in; chmod 500 shut")
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*/files.*")))


class Network(Case):
    @isolated({"site.test": PUBLIC, "other.test": PUBLIC, "inner.test": PRIVATE})
    def test_allowed_hosts_are_reached_through_the_proxy_and_refusals_are_events(self):
        certificate = make_certificate(self.directory, "site.test")
        origins = [Origin((PUBLIC, 443), certificate=certificate), Origin((PRIVATE, 80))]
        self.serve().join()
        self.shoal(
            "spawn",
            "a",
            "--allow-host",
            "site.test",
            "--allow-host",
            "inner.test",
            "--mount",
            f"{certificate}:/ca:ro",
            "--",
            "sleep",
            "600",
        )
        self.broker.crash()
        self.assertEqual(
            self.shoal("exec", "a", "--", "curl", "-sS", "--cacert", "/ca", "https://site.test").stdout, "hello"
        )
        for words in [["https://other.test"], ["http://inner.test"], ["--noproxy", "*", f"https://{PUBLIC}"]]:
            self.shoal("exec", "a", "--", "sh", "-c", '! curl -fsk "$@"', "sh", *words)
        self.shoal("kill", "a")
        lead = self.broker.join()
        refusals = lead.call("events.read", types="network.refused")["events"]
        self.assertEqual(
            [(event["name"], event["data"]["host"]) for event in refusals], [("a", "other.test"), ("a", "inner.test")]
        )
        self.assertEqual([len(origin.requests) for origin in origins], [1, 0])


class BoundSecret:
    def test_a_bound_key_reaches_its_upstream_and_never_the_sandbox(self):
        origin = Origin(answer=lambda request: request.reply(request.headers["x-api-key"].encode()))
        self.addCleanup(origin.close)
        self.environment["MODEL_API_KEY"] = "sk-the-real-key"
        script = """printf %s "$MODEL_API_KEY" | sha256sum
            busybox wget -qO- --header "x-api-key: $MODEL_API_KEY" $MODEL_BASE_URL/messages | base64"""
        for network in ["none", "host"]:
            flags = ["--secret", f"MODEL_API_KEY@{origin.url}/v1", "--network", network]
            held, echoed = self.shoal("run", *self.flags, *flags, "--", "sh", "-c", script).stdout.splitlines()
            self.assertNotIn(hashlib.sha256(b"sk-the-real-key").hexdigest(), held)
            self.assertEqual(echoed, encode("***REDACTED***"))
            self.assertEqual(
                (origin.requests[-1].path, origin.requests[-1].headers["x-api-key"]),
                ("/v1/messages", "sk-the-real-key"),
            )
        eventually(lambda: not list(processes_in(self.broker.data / "sandboxes")), "the gateways to end")


class LocalSecret(BoundSecret, OnLocal):
    pass


class DockerSecret(BoundSecret, OnDocker):
    pass
