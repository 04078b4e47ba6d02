"""TLS on the listener, and the clients that verify it."""

import json
import os
import shutil
import signal
import ssl
import sys

from clients import Closed, connect, http_request, request
from harness import KEY, ROOT, Case, eventually
from tls_case import certify, serve_securely

PYTHON_CLIENT = "import shoal; print(shoal.Orchestrator.create('p').call('session.get')['sessionId'])"


class Listener(Case):
    def curl(self, path, *words, **options):
        command = ["curl", "-sS", "--cacert", self.broker.certificate, *words, self.broker.url + path]
        return self.execute(*command, **options).stdout

    def test_every_door_speaks_it_and_a_reader_that_lags_loses_nothing(self):
        broker = serve_securely(self)
        lead = broker.team("a")
        reader = broker.join("a")
        for number in range(12):
            lead.call("message.send", to="a", type="t", payload=[number, "x" * 700_000])
        self.assertEqual([reader.read()["params"]["payload"][0] for _ in range(12)], list(range(12)))
        key = ["-H", f"Authorization: Bearer {KEY}", "-H", "X-Shoal-Protocol: 2"]
        status = json.loads(self.curl("/rpc", *key, "-d", json.dumps(request("broker.status"))))
        self.assertEqual(status["result"]["url"], broker.url)
        self.assertIn("<html", self.curl("/", "--tls-max", "1.2"))
        self.assertIn('"a"', self.curl("/events?sessionId=s&after=0", *key, "-N", "-m", "0.3", code=28))
        self.assertEqual(http_request(broker.address, "GET", "/health")[0], 400)
        broker.stop()
        with self.assertRaises(Closed) as closed:
            while True:
                lead.read()
        self.assertEqual(closed.exception.code, 1001)

    def test_a_stalled_handshake_delays_nobody_and_is_dropped(self):
        broker = serve_securely(self, "--auth-timeout", "1s")
        stalled = [self.enterContext(connect(broker.address)) for _ in range(20)]
        for connection in stalled[::2]:
            connection.sendall(b"\x16\x03\x01\x02\x00\x01")
        self.assertEqual(broker.join().call("session.get")["sessionId"], "s")
        for connection in stalled:
            while connection.recv(100):
                pass

    def test_sighup_takes_a_good_pair_and_keeps_connections(self):
        broker = serve_securely(self)
        lead = broker.join()
        certificate, key = certify(self.directory, "renewed", broker.address[0])
        shutil.copy(key, broker.key)
        broker.process.send_signal(signal.SIGHUP)
        eventually(lambda: "keeping the old certificate: tls-key" in broker.log.read_text())
        broker.join()
        old = ssl.create_default_context(cafile=broker.certificate)
        shutil.copy(certificate, broker.certificate)
        broker.process.send_signal(signal.SIGHUP)
        eventually(lambda: "read the certificate" in broker.log.read_text())
        broker.join()
        with self.assertRaises(ssl.SSLCertVerificationError):
            old.wrap_socket(connect(broker.address), server_hostname=broker.address[0])
        self.assertEqual(lead.exchange(request("session.get"))["result"]["sessionId"], "s")

    def test_a_plain_broker_survives_sighup_and_is_not_taken_for_a_secure_one(self):
        broker = self.serve()
        broker.process.send_signal(signal.SIGHUP)
        self.assertEqual(broker.health(), 200)
        self.assertIn("TLS", self.shoal("status", "--url", broker.url.replace("http", "https"), code=1).stderr)

    def test_bad_files_are_named(self):
        certificate, key = certify(self.directory, "one", "127.0.0.1")
        other = certify(self.directory, "other", "127.0.0.1")[1]
        self.execute("openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", "locked.key")
        for options, complaint in [
            (["--tls-cert", "none.crt"], "none.crt: No such file"),
            (["--tls-cert", certificate, "--tls-key", other], "other.key is not the certificate's key"),
            (["--tls-cert", certificate, "--tls-key", "locked.key"], "needs a passphrase"),
            (["--tls-key", key], "needs tls-cert"),
        ]:
            self.assertIn(complaint, self.shoal("serve", "--listen", "127.0.0.1:0", *options, code=2).stderr)

    def test_clients_verify_the_authority_and_the_name(self):
        broker = serve_securely(self)
        trusting = {**self.environment, "SHOAL_URL": broker.url, "PYTHONPATH": str(ROOT / "agent-client/python")}
        python = [sys.executable, "-Bc", PYTHON_CLIENT]
        self.assertEqual(self.shoal("session", "new", "s", env=trusting).stdout, "s\n")
        self.assertEqual(self.execute(*python, env=trusting).stdout, "p\n")
        wary = {**trusting, "SSL_CERT_FILE": os.devnull}
        self.assertIn("self-signed certificate", self.shoal("status", env=wary, code=1).stderr)
        self.assertIn("CERTIFICATE_VERIFY_FAILED", self.execute(*python, env=wary, code=1).stderr)
        certify(self.directory, self.directory.name, "127.0.0.1")
        broker.process.send_signal(signal.SIGHUP)
        eventually(lambda: "read the certificate" in broker.log.read_text())
        self.assertIn("mismatch", self.shoal("status", env=trusting, code=1).stderr)
        self.assertIn("mismatch", self.execute(*python, env=trusting, code=1).stderr)

    def test_sandboxes_reach_the_broker_without_it_and_others_are_given_the_public_url(self):
        broker = serve_securely(self, "--public-url", "https://shoal.test/")
        broker.join()
        script = 'echo $SHOAL_URL; curl -sS -o /dev/null -w "%{http_code}" $SHOAL_URL/health'
        self.assertIn("200", self.shoal("run", "--", "sh", "-c", script).stdout)
        on_host = ["run", "--provider", "process", "--", "sh", "-c", script]
        before = self.shoal(*on_host).stdout
        self.assertRegex(before, r"^http://127.0.0.1:\d+\n200$")
        broker.crash()
        self.assertEqual(self.shoal(*on_host).stdout, before)
        self.assertIn("the console is at https://shoal.test/,", self.shoal("up").stdout)
        broker.team("a")
        self.assertIn("https://shoal.test/a2a/s/a/", self.shoal("a2a", "publish", "a", "--description", "d").stdout)
