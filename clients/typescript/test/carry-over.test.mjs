import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { METRICS, newDevice, newFolder } from "./support.mjs";

const UNSENT = Buffer.from("0a070a057468656d65", "hex");
const NEXT = 4e9; // the present window starts at 0

for (const [saved, reports] of [
  [{ window: 0, count: 1 }, 0],
  [{ window: 0, count: 0 }, METRICS],
  [{ window: NEXT, count: 1 }, 0],
  [{ counts: { 0: 1 }, fullBefore: 0 }, 0],
  [{ counts: {}, fullBefore: 1 }, 0],
  [{ counts: { [NEXT]: 1 }, fullBefore: 0 }, METRICS],
])
  test(`a state file of ${JSON.stringify(saved)} keeps its batch and its cap`, async (t) => {
    const stateFile = newFolder(t);
    fs.writeFileSync(stateFile, JSON.stringify({ ...saved, unsent: UNSENT.toString("base64") }));
    const { telemetry, posts } = await newDevice(t, { stateFile });
    await telemetry.enable();
    assert.deepEqual([await telemetry.flush(), await telemetry.flush()], [1 + reports, 0]);
    assert.deepEqual(posts[0], UNSENT);
  });

for (const [kind, make, enabled, reports] of [
  ["missing", () => {}, true, METRICS],
  ["damaged", (file) => fs.writeFileSync(file, "{}"), true, 0],
  ["unreadable", (file) => fs.mkdirSync(file), false, 0],
])
  test(`a state file that is ${kind} allows ${reports} reports`, async (t) => {
    const stateFile = newFolder(t);
    make(stateFile);
    const { telemetry } = await newDevice(t, { stateFile });
    assert.deepEqual([await telemetry.enable(), await telemetry.flush()], [enabled, reports]);
  });
