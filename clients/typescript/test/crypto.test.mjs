// The conformance suite runs the build for Node.js. A browser's build differs from it in these.
import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "./support.mjs";

const [browser, node] = [await load("src/browser/crypto.ts"), await load("src/node/crypto.ts")];

test("a browser's hashes equal those of Node.js", () => {
  for (let length = 0; length < 300; length++) {
    const message = Uint8Array.from({ length }, (_, at) => at * length);
    const calls = {
      sha256: [message],
      md5: [message],
      hmacSha256: [message.subarray(0, 32), message],
      shake256: [message, 8 * length + 8],
    };
    for (const [name, given] of Object.entries(calls)) {
      assert.deepEqual([...browser[name](...given)], [...node[name](...given)], name);
    }
  }
});

test("a browser fills more random bytes than one call of Web Crypto gives", () => {
  assert.ok(browser.randomBytes(200_000).subarray(-32).some(Boolean));
});
