// Values that JSON cannot carry, and so the conformance suite cannot try.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Telemetry } from "hushtally-client";
import { heldBy, MANIFEST, METRICS, newDevice } from "./support.mjs";

const explode = () => {
  throw new Error("private");
};
const revoked = Proxy.revocable({}, {});
revoked.revoke();

const BAD_EVERYWHERE = {
  undefined: undefined,
  NaN: NaN,
  "a lone high surrogate": "private\ud83d",
  "a lone low surrogate": "\ude00private",
  "a symbol": Symbol("private"),
  "a function": () => "zsh",
  "a date": new Date(),
  "a boxed string": new String("zsh"),
  "a revoked proxy": revoked.proxy,
  "a proxy that throws": new Proxy({}, { get: explode, ownKeys: explode }),
  "a getter that throws": Object.defineProperty({}, "constructor", {
    get: explode,
    enumerable: true,
  }),
};

for (const [name, value] of Object.entries(BAD_EVERYWHERE)) {
  test(`${name} is a bad value, and every report is still sent`, async (t) => {
    const { telemetry, messages } = await newDevice(t);
    await telemetry.enable();
    const names = Object.keys(await telemetry.pending());
    for (const metric of names) {
      for (const verb of ["add", "sample", "set"]) telemetry[verb](metric, value);
      assert.equal(await heldBy(telemetry, metric), null);
    }
    assert.equal(messages.length, 3 * names.length);
    assert.doesNotMatch(messages.join(), /private/);
    assert.equal(await telemetry.flush(), METRICS);
  });
}

test("an object is never turned into text or a number", async (t) => {
  const { telemetry } = await newDevice(t);
  await telemetry.enable();
  const convert = t.mock.fn(() => "zsh");
  const value = { toString: convert, toJSON: convert, valueOf: convert };
  for (const metric of ["shell", "page", "load", "plugins", "table", value])
    telemetry.set(metric, value);
  assert.equal(convert.mock.callCount(), 0);
});

test("JavaScript's own numbers and collections are taken", async (t) => {
  const { telemetry, messages } = await newDevice(t);
  await telemetry.enable();
  for (const [metric, given, held] of [
    ["load", Infinity, 64],
    ["load", -Infinity, 0],
    ["load", 7n, 7],
    ["load", 10n ** 400n, 64],
    ["plugins", new Set(["git", "vim"]), ["git", "vim"]],
    ["table", new Map([["constructor", "yes"]]), { constructor: "yes" }],
    ["table", { ["__proto__"]: "no" }, { constructor: "yes", ["__proto__"]: "no" }],
    ["page", "😀".repeat(3000), "😀".repeat(2048)],
  ]) {
    telemetry.set(metric, given);
    assert.deepEqual(await heldBy(telemetry, metric), held);
  }
  assert.deepEqual(messages, []);
});

test("strict mode throws at a mistake, without quoting the value", async (t) => {
  const { telemetry } = await newDevice(t, { strict: true });
  const isQuiet = (error) => error instanceof TypeError && !error.message.includes("private");
  assert.throws(() => telemetry.set("shell", "private"), isQuiet);
  assert.throws(() => telemetry.set("private", "shell"), isQuiet);
  assert.throws(() => telemetry.set("toString", "zsh"), isQuiet);
  assert.throws(() => telemetry.segment("shell", "private"), isQuiet);
  telemetry.set("shell", "zsh"); // no consent is no mistake
  assert.equal(await heldBy(telemetry, "shell"), null);
});

test("a logger that throws changes nothing", async (t) => {
  const { telemetry } = await newDevice(t, { log: explode });
  await telemetry.enable();
  telemetry.set("shell", 1);
  assert.equal(await telemetry.flush(), METRICS);
});

test("a whole number or a boolean finds its entry in a list", async (t) => {
  const manifest = JSON.parse(MANIFEST);
  manifest.metrics.shell = { ...manifest.metrics.shell, values: ["1", "2", "1.5"], default: "2" };
  manifest.metrics.plugins.values = ["1", "2"];
  const { url, folder } = await newDevice(t);
  const telemetry = new Telemetry(manifest, url, folder);
  await telemetry.enable();
  for (const [metric, given, held] of [
    ["shell", 1, "1"],
    ["shell", 1.5, null],
    ["shell", 2n, "2"],
    ["shell", true, null],
    ["plugins", new Set([1, 2n]), ["1", "2"]],
    ["table", { constructor: true }, { constructor: "yes" }],
    ["table", { constructor: false }, { constructor: "no" }],
  ]) {
    telemetry.set(metric, given);
    assert.deepEqual(await heldBy(telemetry, metric), held);
  }
});
