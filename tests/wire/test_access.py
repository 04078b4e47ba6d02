"""Every method and every route, with each kind of credential. A new one fails here until it is given its place."""

import contextlib
import fnmatch
import http.client
import re

from clients import PATIENCE, request
from harness import KEY, ROOT
from tenant_case import TenantCase, add_tenant, operator_of

SOURCE = "".join(path.read_text() for path in sorted(ROOT.glob("broker/**/*.[ch]")))
TABLES = "".join(re.findall(r"const struct method \w+\[\] = \{.*?\n\};", SOURCE, re.DOTALL))
METHODS = re.findall(r'ROW\("([\w.]+)", \w+, ([\w |]+),', TABLES)
METHODS += [(f"workspace.{name}", who) for name, who in re.findall(r'JOB\("(\w+)", (\w+),', TABLES)]
ROUTES = re.findall(r"\{ WSI_TOKEN_([A-Z]+)_URI, ([^,]+),", SOURCE)

# What a tenant with no grant may call. Each is named, so that somebody asks of a new one: can it reach the operator's
# machine, network, money or secrets, or a name that is not the tenant's own?
OPEN = {
    "a2a": "publish unpublish card list sendMessage getTask listTasks cancelTask subscribe updates",
    "broker": "status",
    "container": "create list stats get delete report touch query setup",
    "context": "get set claim delete keys",
    "events": "read",
    "message": "send ack seen recv broadcast subscribe receipt parked requeue",
    "provider": "list",
    "question": "ask wait reply withdraw inbox",
    "queue": "push claim renew finish fail retry status list tasks delete",
    "sandbox": "create get list destroy kill logs exec execStart execStream stat readFile writeFile downloadArchive "
    "uploadArchive sleep wake renew snapshot restore checkpoint pull complete",
    "session": "auth create list get close register unregister spawn spawnTeam wait limit",
    "skill": "add list get update remove",
    "snapshot": "list delete",
    "topic": "publish subscribe unsubscribe read",
    "transfer": "write read remove",
    "turn": "brief next end report usage fail collect",
    "volume": "create list delete",
    "webhook": "list remove",
    "workspace": "grant read stat list query diff watch inspect write append mkdir remove move transaction checkpoint "
    "rollback log lock renew unlock names create delete import export merge drop gc begin save finish publish "
    "pull pulled",
}
CLOSED = "a2a.add actor.* audit.* container.setKey harness.* key.* memory.* sandbox.exposePort sandbox.gc service.*"
CLOSED += " node.* tenant.* tool.* webhook.add workspace.bind"
# The callers in a row that let each credential in.
CALLERS = {"agent": {"ANYONE", "MEMBER", "PARTY", "WORKER", "GRANTEE"}}
CALLERS["session"] = {"ANYONE", "MEMBER", "PARTY", "LEAD", "CALLER", "VISITOR"}
CALLERS["key"] = CALLERS["agent"] | CALLERS["session"] | {"SPAWNER", "KEY", "OWNER", "HOST"}
CALLERS["caller"] = set()

OPERATORS = {"operator's key", "operator's session", "operator's agent"}
TENANTS = {"key", "session", "agent"}
KEYS = {"operator's key", "key"}
EVERYONE = OPERATORS | TENANTS | {"nobody", "stranger", "caller", "operator's caller"}
# Who gets past the door. The first pattern that fits counts. The A2A routes are tried on the tenant's agent.
ADMITTED = {
    "OPTIONS *": EVERYONE,
    "* /": EVERYONE,
    "* /console/*": EVERYONE,
    "* /live": EVERYONE,
    "* /ready": EVERYONE,
    "* /health": EVERYONE,
    "GET /nodes/link": set(),
    "GET /metrics": {"operator's key"},
    "POST /rpc": OPERATORS | TENANTS,
    "GET /events": OPERATORS | TENANTS,
    "POST /mcp": OPERATORS | TENANTS,
    "* /mcp": EVERYONE,
    "* /files": KEYS,
    "POST /api/setup/config": {"operator's key"},
    "GET /api/*-harness/capabilities": {"operator's key"},
    "POST /api/*-harness/stream": {"operator's key"},
    "* /api/*-harness/x": EVERYONE,
    "* /api/*": KEYS,
    "GET /a2a/*/agent-card.json": EVERYONE,
    "* /a2a/*": None,
}


def path_of(spelling):
    """From the C of a route's row."""
    macros = dict(re.findall(r'#define (\w+) "(/.*)"', SOURCE))
    path = "".join(macros[macro] if macro else text for macro, text in re.findall(r'(\w+)|"([^"]*)"', spelling))
    return re.sub(r"\{.*?\}", "x", path.replace("{session}", "@acme:s").replace("{agent}", "a"))


class Access(TenantCase):
    def tokens_of(self, who):
        lead = who.team("a")
        caller = lead.call("a2a.publish", name="a")["token"]
        return {"caller": caller, "agent": lead.tokens["a"], "session": lead.auth["token"], "key": who.key}

    def is_forbidden(self, method, token):
        status, reply = self.broker.post(
            request(method, {"timeoutMs": 0} if method == "session.wait" else {}), token=token, protocol=2
        )
        error = reply.get("error", {"data": {"reason": None}})
        # Some take the credential, and then refuse a caller that is no driver, or a session where sandboxes run.
        return status == 403 or (
            error["data"]["reason"] == "forbidden" and not re.search("for the driver|^closing", error["message"])
        )

    def test_every_method_is_documented_and_each_credential_gets_only_its_own(self):
        self.serve("--max-login-failures", 0)
        operators, tenants = self.tokens_of(operator_of(self.broker)), self.tokens_of(add_tenant(self.broker, "acme"))
        listed = {f"{family}.{name}" for family, names in OPEN.items() for name in names.split()}
        self.assertEqual(listed - dict(METHODS).keys(), set())
        self.assertEqual(len(METHODS), len(re.findall(r'^    [A-Z_]+\("', TABLES, re.MULTILINE)), "rows were missed")
        manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
        for method, callers in sorted(METHODS, key=lambda row: row[0] == "session.close"):
            self.assertTrue(f"`{method}`" in manual, f"{method} is not documented")
            self.assertEqual(self.broker.post(request(method), token="wrong", protocol=2)[0], 403, method)
            is_closed = any(fnmatch.fnmatch(method, pattern) for pattern in CLOSED.split())
            self.assertNotEqual(method in listed, is_closed, f"say above whether a tenant may call {method}")
            for kind, enough in CALLERS.items():
                is_enough = bool(enough & set(callers.split(" | ")))
                self.assertEqual(self.is_forbidden(method, operators[kind]), not is_enough, (method, kind))
                self.assertEqual(self.is_forbidden(method, tenants[kind]), is_closed or not is_enough, (method, kind))

    def is_admitted(self, verb, path, token):
        headers = {"X-Session-Id": "s", "X-Shoal-Protocol": "2", "Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        body = '{"jsonrpc":"2.0","id":1,"method":"context.keys"}' if verb in ("POST", "PUT") else None
        with contextlib.closing(http.client.HTTPConnection(*self.broker.address, timeout=PATIENCE)) as connection:
            connection.request(verb, f"{path}?workspace=w&path=p" if path == "/files" else path, body, headers)
            with connection.getresponse() as response:
                return response.status not in (401, 403)

    def test_each_credential_gets_only_its_routes(self):
        self.serve("--max-login-failures", 0)
        tokens = {f"operator's {kind}": token for kind, token in self.tokens_of(operator_of(self.broker)).items()}
        tokens |= {**self.tokens_of(add_tenant(self.broker, "acme")), "nobody": None, "stranger": KEY + "x"}
        self.assertGreater(len(ROUTES), 50)
        for verb, spelling in ROUTES:
            route = f"{verb} {path_of(spelling)}"
            with self.subTest(route):
                expected = [who for pattern, who in ADMITTED.items() if fnmatch.fnmatch(route, pattern)]
                self.assertTrue(expected, "say above who may use this route")
                admitted = {kind for kind, token in tokens.items() if self.is_admitted(*route.split(), token)}
                if expected[0] is None:
                    self.assertLessEqual({"key", "caller"}, admitted)
                    self.assertLessEqual(admitted, TENANTS | {"caller", "nobody"})
                else:
                    self.assertEqual(admitted, expected[0])
