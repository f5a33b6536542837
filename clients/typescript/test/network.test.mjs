// The time that an exit takes on a silent network is not measured here.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { app, listen, load, METRICS, newDevice, run, runApp } from "./support.mjs";

test("a short command delivers from the background", async (t) => {
  const device = await newDevice(t);
  await runApp(device, "telemetry.enable(); telemetry.flushInBackground();");
  assert.equal(device.posts.length, METRICS);
});

for (const call of ["await telemetry.flush()", "telemetry.flushInBackground()"]) {
  test(`${call} changes no output or exit code when the collector is silent`, async (t) => {
    const port = await listen(
      t,
      net.createServer((socket) => socket.resume().on("error", () => {})),
    );
    const device = { ...(await newDevice(t)), url: `http://127.0.0.1:${port}` };
    const code = `telemetry.enable(); ${call}; console.log("done"); process.exitCode = 7;`;
    await assert.rejects(runApp(device, code, {}), { code: 7, stdout: "done\n", stderr: "" });
  });
}

test("Ctrl-C is quiet while an exit waits for the collector", async (t) => {
  const silent = net.createServer((socket) => socket.resume().on("error", () => {}));
  const device = { ...(await newDevice(t)), url: `http://127.0.0.1:${await listen(t, silent)}` };
  const child = spawn(
    process.execPath,
    app(device, "telemetry.enable(); telemetry.flushInBackground();"),
  );
  await once(silent, "connection");
  child.kill("SIGINT");
  const ending = await Promise.all([text(child.stderr), once(child, "exit")]);
  assert.deepEqual(ending, ["", [null, "SIGINT"]]);
});

test("an address that is slow is not given up when the next is tried", async (t) => {
  const { connectToAny } = await load("src/node/connect.ts");
  const port = await listen(
    t,
    net.createServer((socket) => socket.end()),
  );
  const [{ connect }, tried] = [net, []];
  const distant = new net.Socket();
  // Loopback has no delay, so the first address is held back until the other has been refused.
  t.mock.method(net, "connect", (options) => {
    if (tried.push(options.host) === 1) return distant;
    const refused = connect({ host: "127.0.0.1", port: closedPort });
    return refused.on("close", () => distant.connect(port, "127.0.0.1"));
  });
  const closed = net.createServer();
  const closedPort = await listen(t, closed);
  closed.close();
  const socket = await connectToAny(["127.0.0.1", "::1"], port);
  assert.deepEqual([socket.remotePort, tried], [port, ["127.0.0.1", "::1"]]);
  socket.destroy();
  t.mock.restoreAll();
  await assert.rejects(connectToAny(["127.0.0.1", "127.0.0.1"], closedPort), /REFUSED/);
});

test("a flush that outlasts maxWait goes on while the app lives", async (t) => {
  const { telemetry, posts } = await newDevice(t, { maxWait: 0 });
  await telemetry.enable();
  await telemetry.flush();
  while (posts.length < METRICS) await new Promise((wake) => setTimeout(wake, 20));
  assert.match(posts[0].toString(), /page/);
  await telemetry.disable();
});

test("what NODE_OPTIONS loads, such as tracing, cannot touch a request", async (t) => {
  const device = await newDevice(t);
  const tracing = `${device.folder}.cjs`;
  fs.writeFileSync(tracing, `require("node:http").request = () => { throw new Error(); };`);
  const command = app(device, "telemetry.enable(); console.log(await telemetry.flush());");
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(tracing)}` };
  assert.equal(+(await run(process.execPath, command, { env })).stdout, METRICS);
});

test("flushes at once make each report once", async (t) => {
  const { telemetry, posts } = await newDevice(t);
  await telemetry.enable();
  assert.deepEqual(await Promise.all([1, 2, 3].map(() => telemetry.flush())), [METRICS, 0, 0]);
  assert.equal(posts.length, METRICS);
});

test("a proxy of another kind means no connection, unless no_proxy lists the host", async (t) => {
  const device = await newDevice(t);
  device.url = device.url.replace("127.0.0.1", "localhost");
  const code = "telemetry.enable(); console.log(await telemetry.flush());";
  const command = app(device, code, { maxWait: 30, backOff: false });
  const flush = async (env) => +(await run(process.execPath, command, { env })).stdout;
  const ALL_PROXY = `socks5://${new URL(device.url).host}`;
  assert.equal(await flush({ ALL_PROXY, no_proxy: "host" }), 0);
  assert.equal(await flush({ ALL_PROXY, no_proxy: "example.org, .localhost" }), METRICS);
});
