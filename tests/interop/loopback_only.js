// Imported before a vendor's SDK, so that one which ignores its base URL fails instead of calling the vendor.
import dns from "node:dns";

const lookup = dns.lookup;
dns.lookup = (host, ...rest) => {
  if (host !== "127.0.0.1") throw new Error(`the SDK tried to reach ${host}`);
  return lookup(host, ...rest);
};
