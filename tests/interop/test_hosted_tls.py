"""A hosted agent reaches the broker at --public-url, behind nginx with a certificate of a test authority."""

import socket
from pathlib import Path

from harness import SHOAL, Case, eventually
from standins.fly import Fly

NEW_KEY = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
SCRIPT = """shoal-agent recv --wait 60s >/dev/null
    curl -sf $SHOAL_URL/health $SHOAL_URL/health >/dev/null
    shoal-agent context set large $(head -c 60000 /dev/zero | tr '\\0' x) >/dev/null
    shoal-agent complete --summary $(shoal-agent context get large | tr -cd x | wc -c) >/dev/null"""


class PublicUrl(Case):
    def authority(self, name):
        """Its key is RSA and the server's is not, and it is one of many, as on the web."""
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key"
        own = self.execute(*command.split()).stdout
        self.write(f"{name}.pem", own + Path("/etc/ssl/certs/ca-certificates.crt").read_text())

    def arrange(self, issuer="trusted", name="localhost", is_reachable=True):
        for each in {"trusted", issuer}:
            self.authority(each)
        signed = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key", "-addext", f"subjectAltName=DNS:{name}"]
        self.execute(*NEW_KEY, *signed, "-subj", "/CN=server", "-keyout", "server.key", "-out", "server.pem")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.service = self.enterContext(Fly(host_ports=[port] if is_reachable else []))
        environment = {**self.service.environment, "SSL_CERT_FILE": str(self.directory / "trusted.pem")}
        self.serve("--public-url", f"https://localhost:{port}/team/", environment=environment)
        del self.environment["SHOAL_SESSION"]
        paths = " ".join(f"{kind}_temp_path .;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        config = f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ log_format brief '$http_host $uri $status'; access_log access.log brief; {paths}
                server {{ listen 127.0.0.1:{port} ssl; ssl_certificate server.pem; ssl_certificate_key server.key;
                    location /team/ {{ proxy_pass {self.broker.url}/; proxy_http_version 1.1;
                        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
            }} }} }}"""
        self.launch("nginx", "-e", "stderr", "-p", self.directory, "-c", self.write("nginx.conf", config))
        eventually((self.directory / "nginx.pid").exists)
        return f"localhost:{port}"

    def spawn(self, code=0):
        return self.shoal("spawn", "a", "--provider", "fly", "--network", "host", "--", "sh", "-c", SCRIPT, code=code)

    def see_through(self):
        self.shoal("send", "a", "note", "go")
        self.assertIn("60000", self.shoal("wait", "a").stdout)

    def served(self):
        return (self.directory / "access.log").read_text().splitlines()

    def test_the_agents_traffic_goes_over_tls(self):
        host = self.arrange()
        self.spawn()
        self.broker.crash()
        self.see_through()
        eventually(lambda: self.served().count(f"{host} /team/ 101") >= 4, "its four commands to have passed nginx")
        self.assertEqual(self.served().count(f"{host} /team/health 200"), 3)
        self.assertNotIn("warning", self.shoal("events").stdout)

    def test_it_may_be_the_brokers_own_listener(self):
        self.authority("trusted")
        signed = ["-CA", "trusted.pem", "-CAkey", "trusted.key", "-addext", "subjectAltName=DNS:localhost"]
        self.execute(*NEW_KEY, *signed, "-subj", "/CN=server", "-keyout", "server.key", "-out", "server.pem")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        service = self.enterContext(Fly(host_ports=[port]))
        self.environment.update(service.environment, SSL_CERT_FILE=str(self.directory / "trusted.pem"))
        secure = ["--tls-cert", "server.pem", "--tls-key", "server.key", "--public-url", f"https://localhost:{port}"]
        self.shoal("up", "--listen", f"127.0.0.1:{port}", *secure)
        self.addCleanup(self.shoal, "down")
        self.spawn()
        self.see_through()
        self.assertNotIn("warning", self.shoal("events").stdout)

    def refuse(self, why, **certificate):
        self.arrange(**certificate)
        self.assertRegex(self.spawn(code=1).stderr, f"certificate is refused: .*{why}")
        self.assertEqual((self.served(), self.service.alive), ([], 0))

    def test_a_certificate_of_another_authority_is_refused(self):
        self.refuse("trusted CA", issuer="stranger")

    def test_a_certificate_for_another_name_is_refused(self):
        self.refuse("does not match", name="other.test")

    def test_a_url_that_cannot_be_reached_leaves_exec_as_the_way(self):
        self.arrange(is_reachable=False)
        self.spawn()
        self.see_through()
        self.assertIn("its traffic goes over exec", self.shoal("events").stdout)

    def test_a_url_without_tls_is_refused(self):
        done = self.execute(SHOAL, "serve", "--public-url", "http://localhost", code=2)
        self.assertIn("https://", done.stderr)
