"""Wire tests that were written for one broker, run against one whose session belongs to another."""

import test_a2a
import test_agentbox
import test_delivery
import test_mcp_http
import test_protocol1
import test_pubsub
from cluster_case import ClusterCase, await_roster, status_of


class Through(ClusterCase):
    session = "s"

    def serve(self, *options, **more):
        self.redis = self.operator_redis()
        options = *options, "--content-dir", self.directory / "content"
        owner, door = (self.add_broker(name, self.redis.url, *options, **more) for name in ["owner", "door"])
        await_roster(owner, door)
        self.reserve(self.session, owner)
        self.aim_commands_at(door)
        self.addCleanup(lambda: self.assertEqual(self.owner_of(self.session), status_of(owner)["node"]))
        return door


def through(title, case, *words, session="s"):
    """With those of its tests whose names hold one of the words."""
    names = [name for name in dir(case) if name.startswith("test_")]
    assert all(any(word in name for name in names) for word in words), f"{case} has lost a test"
    left_out = {name: None for name in names if not any(word in name for word in words)}
    return type(title, (case, Through), {"__module__": __name__, "session": session, **left_out})


Sockets = through(
    "Sockets", test_protocol1.Sockets, "every_socket", "waiting_recv", "clean_close", "errors", "unregistering"
)
Http = through("Http", test_protocol1.Http, "caller_has_gone", "many_callers", "only_register", "refusals")
Delivery = through("Delivery", test_delivery.Delivery, "window", "closed_socket", "after_the_deadline")
BackPressure = through("BackPressure", test_delivery.BackPressure, "paused_not_buffered")
Events = through("Events", test_pubsub.Events, "sees_no_mail", "cursor_resumes")
Tasks = through("Tasks", test_a2a.Tasks, "blocking_send", "stream_has_progress")
Mcp = through("Mcp", test_mcp_http.Http, "credentials", "cancelled", "once_it_is_written")
Access = through("Access", test_agentbox.Access, "every_route", session="@sandboxes")
Queries = through("Queries", test_agentbox.Queries, "become_events", "that_leaves", "log_is", session="@sandboxes")
Skills = through("Skills", test_agentbox.Skills, "uploaded", session="@sandboxes")
