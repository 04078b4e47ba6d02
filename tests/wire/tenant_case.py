"""Tenants, as their operator makes them and as they call."""

import base64
import io
import json
import tarfile

from clients import http_request
from harness import KEY, Case

TRANSFER = "ab" * 16


class Tenant:
    def __init__(self, broker, key, id=None):
        self.broker, self.key, self.id = broker, key, id

    def call(self, method, **params):
        return self.broker.call(method, params, session=None, token=self.key, protocol=2)

    def team(self, *names, **options):
        return self.broker.team(*names, token=self.key, **options)

    def http(self, verb, path, body=None):
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        return http_request(
            self.broker.address, verb, path, json.dumps(body) if isinstance(body, dict) else body, headers
        )

    def exec(self, name, script):
        return base64.b64decode(self.call("sandbox.exec", name=name, command=script)["stdout"]).decode()

    def run(self, script, **params):
        """The output of a script in a sandbox of its own."""
        name = self.call("sandbox.create", **params)["name"]
        output = self.exec(name, script)
        self.call("sandbox.destroy", name=name)
        return output

    def at(self, broker):
        return Tenant(broker, self.key, self.id)


def operator_of(broker):
    return Tenant(broker, KEY)


def add_tenant(broker, name, **terms):
    made = operator_of(broker).call("key.add", tenant=name, **terms)
    return Tenant(broker, made["key"], made["id"])


def upload(who, content):
    who.call("transfer.write", transferId=TRANSFER, offset=0, data=base64.b64encode(content).decode())
    return TRANSFER


def archive_of(path, text):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        entry = tarfile.TarInfo(path)
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


class TenantCase(Case):
    def three(self, *options, **more):
        """The operator and two tenants. One's name begins the other's."""
        self.serve(*options, **more)
        return operator_of(self.broker), add_tenant(self.broker, "acme"), add_tenant(self.broker, "acme-2")
