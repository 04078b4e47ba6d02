"""Sandbank Cloud, paid by x402 in place of a token.

Written from coinbase/x402 at dd927a26: the specification and the HTTP transport, in versions 1 and 2. It checks all of
a payment but the signature, which the tests have `ethers` check. Nothing is settled on a chain.
"""

import base64
import json
import re

from .sandbank_cloud import SandbankCloud
from .service import encode
from .shape import check
from .web import Refusal, Reply

NUMBER, ADDRESS = re.compile("[0-9]+"), re.compile("0x[0-9a-fA-F]{40}")
AUTHORIZATION = {"from!": ADDRESS, "to!": ADDRESS, "value!": NUMBER, "validAfter!": NUMBER, "validBefore!": NUMBER}
AUTHORIZATION["nonce!"] = re.compile("0x[0-9a-f]{64}")
PAYLOAD = {"payload!": {"signature!": re.compile("0x[0-9a-f]{130}"), "authorization!": AUTHORIZATION}}


def header(value):
    return encode(json.dumps(value).encode())


class PaidSandbankCloud(SandbankCloud):
    """`payments` holds those that it has collected, by nonce."""

    version = 2
    priced = "POST /v1/boxes$"  # The requests that cost something.
    price, chain = 20000, 8453
    asset, payee = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "0x" + "22" * 20
    token = {"name": "USD Coin", "version": "2"}

    def __init__(self, **settings):
        self.payments = {}
        super().__init__(**settings)

    @property
    def environment(self):
        return {"SANDBANK_API_URL": self.url}

    def offer(self, request):
        offer = {"scheme": "exact", "asset": self.asset, "payTo": self.payee, "maxTimeoutSeconds": 300}
        if self.version == 2:
            return offer | {"network": f"eip155:{self.chain}", "amount": str(self.price), "extra": self.token}
        offer |= {"network": {8453: "base", 84532: "base-sepolia"}[self.chain], "maxAmountRequired": str(self.price)}
        return offer | {"resource": self.url + request.path, "description": "", "extra": self.token}

    def refuse(self, refusal, request):
        if refusal.status != 402:
            return super().refuse(refusal, request)
        terms = {"x402Version": self.version, "error": refusal.message, "accepts": [self.offer(request)]}
        if self.version == 1:
            return Reply(402, terms)
        headers = {"PAYMENT-REQUIRED": header(terms | {"resource": {"url": self.url + request.path}})}
        receipt = {"PAYMENT-RESPONSE": header({"success": False, "errorReason": refusal.code})}
        return Reply(402, {}, headers | (receipt if refusal.code else {}))

    def payment_in(self, request):
        sent = request.headers.get("PAYMENT-SIGNATURE" if self.version == 2 else "X-PAYMENT")
        return sent and json.loads(base64.b64decode(sent, validate=True))

    def check_payment(self, payment, offer):
        if self.version == 2:
            check(payment, {"x402Version!": {2}, "resource": object, "accepted!": object, **PAYLOAD})
        else:
            check(payment, {"x402Version!": {1}, "scheme!": {"exact"}, "network!": {offer["network"]}, **PAYLOAD})
        transfer = payment["payload"]["authorization"]
        is_agreed = (transfer["to"].lower(), int(transfer["value"])) == (self.payee, self.price)
        is_current = int(transfer["validAfter"]) < self.now() < int(transfer["validBefore"])
        if payment.get("accepted", offer) != offer or not is_agreed or not is_current:
            raise Refusal(402, "the payment does not meet the terms", "invalid_payload")
        return transfer

    def pay(self, request):
        if not re.search(self.priced, f"{request.method} {request.path}"):
            return
        if not (payment := self.payment_in(request)):
            raise Refusal(402, "Payment required")
        transfer = self.check_payment(payment, self.offer(request))
        if self.payments.setdefault(transfer["nonce"], payment) is not payment:
            raise Refusal(402, "that payment has been collected", "invalid_transaction_state")
        receipt = {"success": True, "transaction": transfer["nonce"], "payer": transfer["from"]}
        request.reply_headers["PAYMENT-RESPONSE" if self.version == 2 else "X-PAYMENT-RESPONSE"] = header(receipt)
