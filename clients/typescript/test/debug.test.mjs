import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { app, load, newDevice, ROOT, run } from "./support.mjs";

const debugged = (device, code) =>
  run(process.execPath, app(device, code, {}), { env: { HUSHTALLY_DEBUG: "1" } });

test("the wording is that of the conformance suite", async () => {
  const shared = fs.readFileSync(path.join(ROOT, "../conformance/data/debug.json"));
  assert.deepEqual((await load("src/debug/words.ts")).WORDS, JSON.parse(shared));
});

test("a line is written before its call returns, whatever the value", async (t) => {
  const code = `telemetry.enable();
    telemetry.set("plugins", new Set(["a"]));
    telemetry.set("table", { get constructor() { throw new Error(); } });
    telemetry.set(Symbol());
    process.exit();`;
  const { stderr } = await debugged(await newDevice(t), code);
  assert.match(stderr, /plugins: recorded \["a"\]\n.*table: bad value \?.*\n.*no metric \?/);
});

test("an exit waits for the check of a flush in the background", async (t) => {
  const code = "telemetry.enable(); telemetry.flushInBackground();";
  const { stderr } = await debugged(await newDevice(t), code);
  assert.match(stderr, /no hushtally collector answers at \S+\/v1\/check \(200\)/);
});
