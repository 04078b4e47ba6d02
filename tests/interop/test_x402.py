"""Paying Sandbank Cloud by x402, with `ethers` as the judge of each signature."""

import json
import subprocess
from pathlib import Path

from harness import SHOAL, eventually
from hosted import OnSandbankCloud
from standins.web import Reply
from standins.x402 import PaidSandbankCloud

WALLET = "0x" + "4c0883a69102937d" * 4


class Paid(OnSandbankCloud):
    standin = PaidSandbankCloud

    def arrange(self):
        wallet = {"SANDBANK_WALLET_KEY": WALLET, "SHOAL_X402_DAILY_CAP": "1000000", "SHOAL_X402_PRICE_CAP": "600000"}
        return {}, super().arrange()[1] | wallet

    def signed(self):
        """Every payment that was sent, collected or not, once each."""
        payloads = (each["payload"] for each in map(self.service.payment_in, list(self.service.requests)) if each)
        return list({each["signature"]: each for each in payloads}.values())

    def assert_signed(self, payloads):
        service = self.service
        domain = {**service.token, "chainId": service.chain, "verifyingContract": service.asset}
        question = json.dumps({"domain": domain, "key": WALLET, "payloads": payloads})
        command = ["node", Path(__file__).with_name("x402_payer.js")]
        answer = json.loads(subprocess.run(command, input=question, text=True, capture_output=True, check=True).stdout)
        self.assertEqual(answer["signers"], [answer["owner"]] * len(payloads))
        self.assertEqual({each["authorization"]["from"] for each in payloads}, {answer["owner"]})

    def assert_paid(self, count):
        self.assertEqual((len(self.signed()), len(self.service.payments)), (count, count))
        self.assert_signed(self.signed())

    def spent(self):
        return json.loads((self.broker.data / "x402/spent").read_text())["spent"]

    def test_a_spawn_pays_for_its_box_and_its_files_once_each_and_the_key_stays_here(self):
        self.service.priced = "POST /v1/boxes$|/files$"
        faults = [self.service.inject("POST /v1/boxes$", status=429, retry_after=0, skip=1)]
        faults += [self.service.inject("/files", status=503, retry_after=0, skip=1)]
        everything = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; env"
        seen = self.shoal("run", *self.flags, "--", "sh", "-c", everything).stdout
        self.assertEqual([fault.times for fault in faults], [0, 0])
        self.assert_paid(2)
        self.assertEqual((self.spent(), self.service.created, self.service.alive), (40000, 1, 0))
        self.assertIn("SHOAL_URL=", seen)
        seen += self.shoal("run", "--provider", "local", "--", "sh", "-c", everything).stdout
        seen += self.shoal("run", "--provider", "process", "--", "env").stdout + self.broker.log.read_text()
        places = [seen.encode(), *(str(each.headers).encode() + each.body for each in self.service.requests)]
        places += [path.read_bytes() for path in self.broker.data.rglob("*") if path.is_file()]
        self.assertFalse([place for place in places if WALLET[2:].encode() in place])

    def test_in_version_1_the_bridge_pays_for_execs_and_repeats_one_with_the_same_payment(self):
        self.broker.stop()
        self.broker.environment["SHOAL_X402_PAY_POLLS"] = "1"
        self.broker.start()
        self.connect()
        self.service.version, self.service.price = 1, 1
        self.create()
        answer, refused = self.service.answer, []

        def refuse_one_paid_exec(request):
            if refused or not (payment := self.service.payment_in(request)):
                return answer(request)
            refused.append(payment)
            return Reply(503, {}, {"Retry-After": 0})

        self.service.answer, self.service.priced = refuse_one_paid_exec, "/exec$"
        self.assertEqual(self.say("echo paid"), "paid")
        eventually(lambda: refused[0] in list(self.service.payments.values()), "the same payment to come again")
        self.assert_signed([each["payload"] for each in list(self.service.payments.values())])

    def test_a_poll_is_not_paid_for_unasked(self):
        self.service.priced = "GET /v1/boxes/"
        self.assertIn("SHOAL_X402_PAY_POLLS", self.refusal("spawn_failed", self.create).message)
        self.service.priced = "POST /v1/boxes$"
        self.create("other")
        self.service.priced = "/exec$"
        self.launch(SHOAL, "exec", "other", "--", "true")
        eventually(lambda: sum(getattr(each, "status", 0) == 402 for each in self.service.seen("/exec$")) > 3)
        self.assert_paid(1)

    def test_a_payment_whose_answer_is_lost_is_not_made_again(self):
        self.service.inject("POST /v1/boxes$", drop=True, after=True, skip=1)
        self.assertIn("a box may have been made", self.refusal("spawn_failed", self.create).message)
        self.assert_paid(1)
        self.service.priced = "/files$"
        self.service.inject("/files", drop=True, after=True, skip=1)
        self.assertIn("invalid_transaction_state", self.refusal("spawn_failed", self.create, "other").message)
        self.assert_paid(2)
        self.assertEqual(self.spent(), 40000)

    def test_nothing_is_signed_outside_the_wallets_limits(self):
        cases = [("price", 600001, "PRICE_CAP"), ("asset", "0x" + "33" * 20, "ASSET"), ("chain", 84532, "NETWORK")]
        for name, value, variable in cases:
            setattr(self.service, name, value)
            self.assertIn(f"SHOAL_X402_{variable}", self.refusal("spawn_failed", self.create, name).message)
            delattr(self.service, name)
        self.assertEqual((self.signed(), self.service.created), ([], 0))
        self.service.price = 600000
        self.create()
        self.broker.crash()
        self.connect()
        self.assertIn("SHOAL_X402_DAILY_CAP", self.refusal("spawn_failed", self.create, "other").message)
        self.assert_paid(1)
