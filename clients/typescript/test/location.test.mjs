import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import {
  giveToStranger,
  IS_ROOT,
  MANIFEST,
  METRICS,
  newDevice,
  run,
  STRANGER,
} from "./support.mjs";

/** Runs an app with only these variables, in the device's parent folder. Gives what it printed. */
async function use({ url, folder }, place, env, before = "") {
  const options = JSON.stringify({ maxWait: 30, ...(!place && { app: "mytool" }) });
  const code = `import { Telemetry } from ${JSON.stringify(import.meta.resolve("hushtally-client"))};
    ${before}
    const given = ${JSON.stringify([MANIFEST, url, place].filter(Boolean))};
    const telemetry = new Telemetry(...given, { ...${options}, log: console.log });
    telemetry.set("shell", "zsh");
    console.log(await telemetry.enable(), await telemetry.flush());`;
  const command = ["--input-type=module", "--eval", code];
  return (await run(process.execPath, command, { env, cwd: path.dirname(folder) })).stdout;
}

const contentOf = (folder) =>
  fs.readdirSync(folder, { recursive: true }).map((name) => {
    const { uid, mtimeMs } = fs.statSync(path.join(folder, name));
    return [name, uid, mtimeMs];
  });

for (const [platform, variable, expected] of [
  ["linux", "", ".local/state"],
  ["linux", "XDG_STATE_HOME", "named"],
  ["darwin", "XDG_STATE_HOME", "Library/Application Support"],
  ["win32", "LOCALAPPDATA", "named"],
])
  test(`on ${platform}, with ${variable || "no variable"}, an app's folder is in ${expected}`, async (t) => {
    const device = await newDevice(t);
    const HOME = path.dirname(device.folder);
    const env = {
      HOME,
      XDG_STATE_HOME: "relative",
      ...(variable && { [variable]: `${HOME}/named` }),
    };
    const before = `Object.defineProperty(process, "platform", { value: "${platform}" });`;
    assert.equal(await use(device, undefined, env, before), `true ${METRICS}\n`);
    assert.ok(fs.existsSync(path.join(HOME, expected, "mytool/hushtally/hushtally-secret")));
  });

for (const [name, place, env, message, before] of [
  ["a relative folder", "device", {}, /is relative/],
  ["an empty HOME", "~/device", { HOME: "" }, /no home/],
  ["a HOME that does not exist", undefined, { HOME: "/nonexistent" }, /no home/],
  ["a user without an account", "~/device", {}, /no home/, `process.setuid(${STRANGER});`],
])
  test(`with ${name}, nothing is stored or sent`, { skip: !!before && !IS_ROOT }, async (t) => {
    const device = await newDevice(t);
    const printed = await use(device, place, env, before);
    assert.match(printed, message);
    assert.match(printed, /\nfalse 0\n$/);
    assert.deepEqual([contentOf(path.dirname(device.folder)), device.posts], [[], []]);
  });

for (const isFirstRun of [true, false])
  test(
    `root leaves a user's ${isFirstRun ? "home" : "files"} alone`,
    { skip: !IS_ROOT },
    async (t) => {
      const device = await newDevice(t);
      const [{ telemetry }, home] = [device, path.dirname(device.folder)];
      if (!isFirstRun) await telemetry.enable();
      giveToStranger(device.folder);
      const before = contentOf(home);
      assert.equal(await use(device, device.folder, {}), "false 0\n");
      assert.equal(await telemetry.disable(), isFirstRun);
      assert.deepEqual(contentOf(home), before);
      const asOwner = `process.setuid(${STRANGER});`;
      assert.equal(await use(device, device.folder, {}, asOwner), `true ${METRICS}\n`);
    },
  );
