"""A broker that speaks TLS."""

import ssl
import subprocess

from clients import Socket, connect
from harness import Broker

NEW_KEY = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


def certify(directory, name, *addresses):
    """The files of a self-signed certificate for those IP addresses, and of its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    subjects = "subjectAltName=" + ",".join(f"IP:{address}" for address in addresses)
    command = [*NEW_KEY.split(), "-subj", f"/CN={name}", "-addext", subjects, "-keyout", key, "-out", certificate]
    subprocess.run(command, capture_output=True, check=True)
    return certificate, key


class SecureBroker(Broker):
    def __init__(self, directory, *options, address=None, **more):
        super().__init__(directory, *options, **more)
        self.address = address or self.address
        self.url = "https://{}:{}".format(*self.address)
        self.certificate, self.key = certify(directory, directory.name, self.address[0])
        self.options += ["--tls-cert", str(self.certificate), "--tls-key", str(self.key)]

    def connect(self):
        trust = ssl.create_default_context(cafile=self.certificate)
        return trust.wrap_socket(connect(self.address), server_hostname=self.address[0])

    def socket(self):
        self.sockets.append(Socket(self.connect()))
        return self.sockets[-1]


def serve_securely(case, *options, **more):
    case.broker = SecureBroker(case.directory, *options, **more)
    case.addCleanup(case.broker.dispose)
    case.environment = {**case.broker.environment, "SHOAL_SESSION": "s", "SSL_CERT_FILE": str(case.broker.certificate)}
    return case.broker.start()
