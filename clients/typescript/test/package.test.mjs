import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { MANIFEST, METRICS, newDevice, relayedManifest, ROOT, run } from "./support.mjs";

const tool = (name) => path.join(ROOT, "node_modules/.bin", name);

test("the tarball installs, type-checks, runs and bundles in a new project", async (t) => {
  const { folder: cwd, url, posts } = await newDevice(t);
  fs.mkdirSync(cwd);
  const pack = ["pack", "--ignore-scripts", "--silent", "--pack-destination", cwd];
  const tarball = (await run("npm", pack, { cwd: ROOT })).stdout.trim();
  fs.writeFileSync(path.join(cwd, "package.json"), '{"type": "module"}');
  await run("npm", ["install", "--prefer-offline", "--no-audit", `./${tarball}`], { cwd });
  fs.writeFileSync(
    path.join(cwd, "app.ts"),
    `import { type Options, Telemetry } from "hushtally-client";
     const options: Options = { maxWait: 30 };
     const telemetry = new Telemetry(${JSON.stringify(MANIFEST)}, "${url}", "${cwd}/device", options);
     await telemetry.enable();
     // @ts-expect-error A value cannot be null.
     telemetry.set("shell", null);
     const forTests: Telemetry = Telemetry.forTests(${JSON.stringify(MANIFEST)});
     await forTests.recorded("shell");
     const delivered: number = await telemetry.flush();
     console.log(delivered);`,
  );
  const tsc = ["--strict", "--target", "es2022", "app.ts"];
  await run(tool("tsc"), [...tsc, "--module", "nodenext"], { cwd });
  assert.equal((await run("node", ["app.js"], { cwd })).stdout, `${METRICS}\n`);

  fs.writeFileSync(
    path.join(cwd, "required.cts"),
    `import { Telemetry } from "hushtally-client";
     const telemetry = new Telemetry(${JSON.stringify(MANIFEST)}, "${url}", { app: "a", maxWait: 30 });
     telemetry.enable().then(() => telemetry.flush()).then(console.log);`,
  );
  await run(tool("tsc"), ["--strict", "--module", "node16", "required.cts"], { cwd });
  // Before 20.19, Node.js has no such flag, and cannot require a module either.
  const flags = ["--no-experimental-require-module"].filter((flag) =>
    process.allowedNodeEnvironmentFlags.has(flag),
  );
  const required = await run(process.execPath, [...flags, "required.cjs"], {
    cwd,
    env: { HOME: cwd },
  });
  assert.equal(required.stdout, `${METRICS}\n`);

  const bundler = ["--module", "preserve", "--customConditions", "browser", "--noEmit"];
  await run(tool("tsc"), [...tsc, ...bundler], { cwd });
  const { stdout } = await run(tool("esbuild"), ["app.ts", "--bundle", "--format=esm"], { cwd });
  assert.match(stdout, /indexedDB/);
  assert.doesNotMatch(stdout, /"node:|@hpke/);

  for (const extension of ["mts", "cts"]) {
    fs.writeFileSync(
      path.join(cwd, `relayed.${extension}`),
      `import { Telemetry } from "hushtally-client/relay";
       const telemetry = new Telemetry(${relayedManifest(url)}, { app: "${extension}", maxWait: 30 });
       telemetry.enable().then(() => telemetry.flush());`,
    );
  }
  await run(tool("tsc"), ["--strict", "--module", "node16", "relayed.mts", "relayed.cts"], { cwd });
  posts.length = 0;
  for (const file of ["relayed.mjs", "relayed.cjs"])
    await run(process.execPath, [...flags, file], { cwd, env: { HOME: cwd } });
  assert.equal(posts.length, 2);
  const relayed = await run(tool("esbuild"), ["relayed.mts", "--bundle"], { cwd });
  assert.match(relayed.stdout, /@hpke.*indexedDB/s);
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(fs.readFileSync(path.join(ROOT, "package-lock.json"), "utf8"), /"resolved"/);
});
