import assert from "node:assert/strict";
import { test } from "node:test";
import { Telemetry as InNode } from "hushtally-client";
import { Telemetry as InBrowser } from "hushtally-client/browser";
import { MANIFEST, relayedManifest } from "./support.mjs";

for (const [build, Telemetry] of Object.entries({ InNode, InBrowser })) {
  test(`the client for tests holds what is recorded, and is strict (${build})`, async () => {
    const telemetry = Telemetry.forTests(MANIFEST);
    assert.ok(telemetry instanceof Telemetry);
    telemetry.sample("load", 9);
    telemetry.sample("load", 2);
    telemetry.count("load");
    telemetry.count("load", 100n);
    assert.equal(await telemetry.flush(), 0);
    assert.equal(await telemetry.recorded("load"), 103);
    assert.throws(() => telemetry.count("load", NaN), /bad value/);
    assert.throws(() => telemetry.count("shell"), /cannot be counted/);
    await assert.rejects(telemetry.recorded("lod"), /no such metric/);
    await telemetry.disable();
    telemetry.count("load");
    assert.equal(await telemetry.consent(), "declined");
    await telemetry.enable();
    assert.equal(await telemetry.recorded("load"), null);
  });
}

test("the client for tests takes a relayed manifest, and need not be strict", async () => {
  const telemetry = InNode.forTests(relayedManifest("http://127.0.0.1/p"), { strict: false });
  telemetry.set("shel", "bash");
  telemetry.set("shell", "zsh");
  assert.equal(await telemetry.recorded("shell"), "zsh");
});
