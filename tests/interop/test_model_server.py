"""The scripted model that the planner is tested with is one that OpenAI's own client takes for the real thing."""

import shutil
from pathlib import Path

from harness import Case
from model_server import MODEL_KEY, Call, ModelServer, Refuse, Say


class OfficialClient(Case):
    def test_it_streams_retries_and_is_refused_a_broken_history(self):
        model = ModelServer()
        self.addCleanup(model.close)
        calls = [Call("count", what="fish"), Call("count", what="nets")]
        turn = (
            Refuse(429, headers={"retry-after-ms": "1"}),
            Say("Counting 🐟", calls, searches=True, is_split=True),
            "Four.",
        )
        model.script(*turn, *turn)
        self.execute(shutil.which("node"), Path(__file__).with_name("openai_client.js"), model.url, MODEL_KEY)
        self.assertEqual((model.steps, len(model.violations)), ([], 6))
