import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import {
  app,
  giveToStranger,
  heldBy,
  IS_ROOT,
  MANIFEST,
  METRICS,
  newDevice,
  run,
  runApp,
  STRANGER,
} from "./support.mjs";

const SILENCE = { stdout: "", stderr: "" };
const tickets = (folder) => fs.readdirSync(folder).filter((name) => name.includes("lock"));

/** An app that may write no file larger than this many blocks of 512 bytes. */
const runOnSmallDisk = (blocks, ...parts) =>
  run("sh", ["-c", `ulimit -f ${blocks}; exec "$@"`, "sh", process.execPath, ...app(...parts)]);

/** An app that stops under the lock, just before it replaces the values, until its input ends. */
async function holder(t, device) {
  const child = spawn(
    process.execPath,
    app(
      device,
      `const { renameSync } = fs;
       fs.renameSync = (...paths) => {
         fs.renameSync = renameSync;
         fs.writeSync(1, "holding");
         fs.readFileSync(0);
         renameSync(...paths);
       };
       telemetry.set("page", "the holder's");`,
    ),
  );
  t.after(() => child.kill());
  await once(child.stdout, "data");
  return child;
}

test("calls need no await, and a value survives process.exit", async (t) => {
  const device = await newDevice(t);
  await runApp(device, `telemetry.enable(); telemetry.set("shell", "zsh"); process.exit();`);
  assert.equal(await heldBy(device.telemetry, "shell"), "zsh");
});

test("a full disk sends nothing and uses nothing up, and consent can be withdrawn", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const code = `telemetry.set("shell", "zsh"); process.exitCode = await telemetry.flush();`;
  assert.deepEqual(await runOnSmallDisk(0, device, code), SILENCE);
  assert.deepEqual(device.posts, []);
  assert.equal(await device.telemetry.flush(), METRICS);
  await runOnSmallDisk(0, device, "telemetry.disable();");
  assert.equal(await device.telemetry.isEnabled(), false);
});

test("values too large for the disk do not hold a report back", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const code = `telemetry.set("page", "😀".repeat(2000)); console.log(await telemetry.flush());`;
  const { stdout } = await runOnSmallDisk(6, device, code, { maxWait: 30, separateMetrics: true });
  assert.equal(stdout, `${METRICS}\n`);
});

test("a read-only folder sends nothing, and `disable` says that it failed", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  if (IS_ROOT) giveToStranger(device.folder); // root may write anywhere
  fs.chmodSync(device.folder, 0o555);
  const { stdout } = await runApp(
    device,
    `if (${IS_ROOT}) process.setuid(${STRANGER});
     telemetry.set("shell", "zsh");
     console.log(await telemetry.isEnabled(), await telemetry.flush());
     console.log(await telemetry.disable(), await telemetry.isEnabled());`,
  );
  fs.chmodSync(device.folder, 0o700);
  assert.equal(stdout, "true 0\nfalse false\n");
  assert.deepEqual(device.posts, []);
});

test("a folder that cannot be made rejects only in strict mode", async (t) => {
  const [lax, strict] = [await newDevice(t), await newDevice(t, { strict: true })];
  for (const { folder } of [lax, strict]) fs.writeFileSync(folder, "");
  assert.equal(await lax.telemetry.enable(), false);
  assert.match(lax.messages[0], /EEXIST/);
  await assert.rejects(strict.telemetry.enable(), /EEXIST/);
});

test("processes that record at once lose nothing", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const code = `for (let i = 0; i < 200; i++) telemetry.sample("load", i);`;
  await Promise.all([1, 2, 3, 4].map(() => runApp(device, code)));
  const { metrics } = JSON.parse(
    fs.readFileSync(path.join(device.folder, "hushtally-values.json")),
  );
  assert.equal(metrics.load.seen, 800);
});

test("a live holder keeps others out, and a killed one does not", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const child = await holder(t, device);
  device.telemetry.set("shell", "zsh");
  assert.equal(await device.telemetry.flush(), 0);
  assert.match(device.messages.join(), /holds the lock/);
  child.kill("SIGKILL");
  await once(child, "exit");
  assert.equal(await heldBy(device.telemetry, "shell"), "zsh");
  assert.deepEqual(tickets(device.folder), []);
  assert.equal(await device.telemetry.flush(), METRICS);
});

test("a holder that was taken for dead overwrites nothing, and saves at its exit", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const child = await holder(t, device);
  fs.utimesSync(path.join(device.folder, ...tickets(device.folder)), 0, 0);
  device.telemetry.set("shell", "zsh");
  assert.deepEqual(device.messages, []);
  child.stdin.end();
  await once(child, "exit");
  assert.equal(await heldBy(device.telemetry, "shell"), "zsh");
  assert.equal(await heldBy(device.telemetry, "page"), "the holder's");
});

test("a logger that records does not keep an app on a full disk busy", async (t) => {
  const device = await newDevice(t);
  await device.telemetry.enable();
  const code = `let calls = 0;
    const log = () => calls++ < 50 && logged.set("shell", "zsh");
    const logged = new Telemetry(...${JSON.stringify([MANIFEST, device.url, device.folder])}, { log });
    logged.set("shell", "zsh");
    process.on("exit", () => console.log(calls));`;
  assert.equal((await runOnSmallDisk(0, device, code)).stdout, "1\n");
});
