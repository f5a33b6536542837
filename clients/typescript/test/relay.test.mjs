import assert from "node:assert/strict";
import { createECDH } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Telemetry } from "hushtally-client";
import { Telemetry as BrowserTelemetry } from "hushtally-client/browser";
import { MANIFEST, newDevice, relayedManifest, ROOT, run } from "./support.mjs";

const stateIn = (folder) => JSON.parse(fs.readFileSync(path.join(folder, "hushtally-state.json")));

/** An app that has agreed, and a way to run more of them on its folder. */
async function newRelayedDevice(t) {
  const { folder, url, posts } = await newDevice(t);
  const manifest = relayedManifest(url);
  const open = () => new Telemetry(manifest, undefined, folder, { maxWait: 30, backOff: false });
  const telemetry = open();
  await telemetry.enable();
  return { telemetry, open, manifest, folder, posts };
}

/** Runs `action` when the first envelope is being sealed, which waits for it. */
function duringSealing(t, action) {
  const { mock } = t.mock.method(crypto.subtle, "encrypt", async (...given) => {
    mock.restore();
    await action();
    return crypto.subtle.encrypt(...given);
  });
}

test("the constructor names what a relayed manifest needs", () => {
  const [url, options] = ["https://example.org/app", { app: "a" }];
  const manifest = relayedManifest(url);
  assert.throws(() => new Telemetry(manifest, url, options), /holds its URL/);
  assert.throws(() => new Telemetry(MANIFEST, options), /write https/);
  assert.throws(() => new BrowserTelemetry(manifest, options), /"hushtally-client\/relay"/);
  const point = createECDH("prime256v1").generateKeys();
  point[64] ^= 1;
  const offCurve = manifest.replace(/(?<="public_key":")[^"]*/, point.toString("base64"));
  assert.throws(() => new Telemetry(offCurve, options), /public_key: must be a point of P-256/);
});

test("a page without Web Crypto gets an error in the constructor", (t) => {
  t.mock.getter(crypto, "subtle", () => undefined);
  const manifest = relayedManifest("https://example.org/app");
  assert.throws(() => new Telemetry(manifest, { app: "a" }), /only over https/);
});

test("of two apps that seal one post, only the first to store it is heard", async (t) => {
  const { telemetry, open, posts } = await newRelayedDevice(t);
  duringSealing(t, () => open().flush());
  await telemetry.flush();
  assert.equal(posts.length, 1);
});

test("a post that is being sealed does not outlast the consent", async (t) => {
  const { telemetry, open, folder, posts } = await newRelayedDevice(t);
  duringSealing(t, async () => {
    await open().disable();
    await open().enable();
  });
  await telemetry.flush();
  assert.deepEqual([posts, stateIn(folder).unsealed], [[], undefined]);
});

test("a post whose sealing fails is sealed by the next flush", async (t) => {
  const { telemetry, posts } = await newRelayedDevice(t);
  duringSealing(t, () => Promise.reject(new Error()));
  await telemetry.flush();
  assert.equal(posts.length, 0);
  await telemetry.flush();
  await telemetry.flush();
  assert.equal(posts.length, 1);
});

test("an app that exits while it seals has counted the window, and loses nothing", async (t) => {
  const { telemetry, manifest, folder, posts } = await newRelayedDevice(t);
  const code = `const { Telemetry } = require("hushtally-client");
    crypto.subtle.encrypt = () => process.exit();
    new Telemetry(process.argv[1], undefined, process.argv[2], { maxWait: 30 }).flush();`;
  await run(process.execPath, ["--input-type=commonjs", "-e", code, manifest, folder], {
    cwd: ROOT,
  });
  const { used, queue, unsealed } = stateIn(folder);
  assert.deepEqual([posts, used, queue, unsealed.length], [[], { shell: [[0, 0]] }, [], 1]);
  await telemetry.flush();
  await telemetry.flush();
  assert.deepEqual([posts.length, stateIn(folder).unsealed], [1, undefined]);
});
