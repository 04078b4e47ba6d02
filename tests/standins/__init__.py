"""Loopback stand-ins of the hosted sandbox services, which really run commands.

    with E2B() as service:  # or self.enterContext(E2B())
        service.inject("POST /v2/sandboxes", status=502, after=True)
        run_a_client(env=service.environment)
        assert (service.created, service.alive) == (1, 0)

service.py has what they share: the request log, the counts, faults, paging and the clock. Each service's own file says
what it was written from. All are stricter than the vendors in one way: a field or query parameter that the vendor
would silently ignore is refused, since the client that sent it did not get what it meant.
"""
