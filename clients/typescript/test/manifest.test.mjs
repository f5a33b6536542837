import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { Telemetry } from "hushtally-client";
import { heldBy, MANIFEST, newFolder } from "./support.mjs";

const URL = "http://127.0.0.1/v1/reports";
const TEXT = MANIFEST.replace("zsh", "zsh€");
const utf16 = (text) => Buffer.from(text, "utf16le");

const FORMS = {
  "text with a byte order mark": () => `\ufeff${TEXT}\r\n`,
  "a parsed object": () => JSON.parse(TEXT),
  "a module": () => import(`data:text/javascript,export default ${encodeURIComponent(TEXT)}`),
  "a Buffer": () => Buffer.from(TEXT),
  "a Buffer with a byte order mark": () => Buffer.from(`\ufeff${TEXT}`),
  "an ArrayBuffer": () => new Response(TEXT).arrayBuffer(),
  "UTF-16": () => utf16(`\ufeff${TEXT}`),
  "UTF-16 without a byte order mark": () => utf16(TEXT),
  "big-endian UTF-16": () => utf16(`\ufeff${TEXT}`).swap16(),
};

for (const [name, make] of Object.entries(FORMS))
  test(`a manifest may be ${name}`, async (t) => {
    const telemetry = new Telemetry(await make(), URL, newFolder(t), { strict: true });
    await telemetry.enable();
    telemetry.set("shell", "zsh€");
    assert.equal(await heldBy(telemetry, "shell"), "zsh€");
  });

test("the constructor names what is wrong with a manifest", () => {
  const changed = (key, value) =>
    MANIFEST.replace(new RegExp(`"${key}":[^,]*`), `"${key}":${value}`);
  for (const [manifest, message] of [
    [changed("local_epsilon", '"2"'), /shell: parameters: local_epsilon: must be a number/],
    [changed("window", 0), /shell: window: must be at least 1/],
    [changed("optional", '"no"'), /shell: optional: must be true or false/],
    [changed("segments", "[1.5]"), /shell: segments: must be a string/],
    [MANIFEST.replace('"start":0,', ""), /shell: start: is missing/],
    [utf16(`\ufeff${TEXT}`).toString(), /UTF-16, so it must be given as bytes/],
    [Buffer.from(MANIFEST.replace("zsh", "zsé"), "latin1"), /not valid for encoding utf-8/],
    ["manifest.json", /not a path/],
    [Promise.resolve(MANIFEST), /a promise/],
    [undefined, /must be an object/],
  ])
    assert.throws(() => new Telemetry(manifest, URL, { app: "a" }), message);
});

test("the constructor names what is wrong with its other arguments", (t) => {
  const folder = newFolder(t);
  for (const [given, message] of [
    [["example.org", folder], /write https/],
    [["https://a:b@example.org", folder], /password/],
    [[URL], /either/],
    [[URL, ""], /either/],
    [[URL, folder, { app: "a" }], /either/],
    [[URL, { app: "a" }, { strict: true }], /with the other options/],
    [[URL, { app: "a/b" }], /not a path/],
    [[URL, { app: ".." }], /not a path/],
    [[URL, "relative", { strict: true }], /is relative/],
  ])
    assert.throws(() => new Telemetry(MANIFEST, ...given), message);
  assert.ok(!fs.existsSync(folder));
});
