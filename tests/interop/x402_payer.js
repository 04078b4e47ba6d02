// Reads {domain, key, payloads} and prints the key's address, and the account that signed each EIP-3009 payload.
import { readFileSync } from "node:fs";
import { computeAddress, verifyTypedData } from "ethers";

const types = {
  TransferWithAuthorization: [
    { name: "from", type: "address" },
    { name: "to", type: "address" },
    { name: "value", type: "uint256" },
    { name: "validAfter", type: "uint256" },
    { name: "validBefore", type: "uint256" },
    { name: "nonce", type: "bytes32" },
  ],
};
const { domain, key, payloads } = JSON.parse(readFileSync(0, "utf8"));
const signers = payloads.map(({ authorization, signature }) => verifyTypedData(domain, types, authorization, signature));
console.log(JSON.stringify({ owner: computeAddress(key), signers }));
