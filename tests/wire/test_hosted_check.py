"""`shoal provider check` passes on each provider, and leaves nothing at the service."""

from contract import OnLocal
from hosted import OnAgentNext, OnE2B, OnFly


class Checked:
    skipped = []

    def test_provider_check_passes_and_cleans_up(self):
        results = self.shoal_json("provider check", self.provider)
        self.assertEqual([each["check"] for each in results if each["outcome"] != "ok"], self.skipped)
        self.assertEqual(len(results), 13)
        self.assertEqual([self.shoal_json(f"{kind} ls") for kind in ["snapshot", "volume", "ws"]], [[], [], []])
        if hasattr(self, "service"):
            self.assertFalse(self.service.alive)


class Local(Checked, OnLocal):
    pass


class E2B(Checked, OnE2B):
    pass


class AgentNext(Checked, OnAgentNext):
    skipped = ["snapshot", "volume"]


class Fly(Checked, OnFly):
    skipped = ["snapshot"]
