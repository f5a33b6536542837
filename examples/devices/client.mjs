// Reports an app's theme: node client.mjs URL STATE_FILE THEME
// It follows protos/report.proto and docs/wire-format.md.
// Run only one process at a time for each STATE_FILE.
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";

// These settings must match hushtally.toml.
const METRIC = "theme";
const VALUES = ["light", "dark", "system", "high contrast"];
const LOCAL_EPSILON = 2;
const START = Date.parse("2026-01-01T00:00:00Z") / 1000;
const WINDOW = 86400;
const CAP = 1;

const WINDOWS_REMEMBERED = 1000;

function fingerprint() {
  const lines = [`local_epsilon=${LOCAL_EPSILON.toFixed(6)}`, "mechanism=randomized_response"];
  lines.push(...VALUES.map((value) => `values=${value}`));
  let crc = ~0;
  for (const byte of Buffer.from(lines.join("\n") + "\n")) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0 || 1;
}

function randomize(truth) {
  const k = VALUES.length;
  const odds = Math.exp(LOCAL_EPSILON);
  if (randomInt(2 ** 47) / 2 ** 47 < odds / (odds + k - 1)) return truth;
  return (truth + randomInt(1, k)) % k;
}

const varint = (n) => (n < 128 ? [n] : [(n % 128) | 128, ...varint(Math.floor(n / 128))]);
const numberField = (tag, n) => [tag << 3, ...varint(n)];
const bytesField = (tag, bytes) => [(tag << 3) | 2, ...varint(bytes.length), ...bytes];
const fixed32Field = (tag, n) => [(tag << 3) | 5, ...[0, 8, 16, 24].map((by) => (n >>> by) & 255)];

function makeBatch(time, index) {
  const report = [
    ...bytesField(1, Buffer.from(METRIC)),
    ...numberField(2, time),
    ...numberField(4, index),
    ...fixed32Field(6, fingerprint()),
  ];
  return Buffer.from([...bytesField(1, report), ...bytesField(2, randomBytes(16))]);
}

function save() {
  const file = fs.openSync(`${stateFile}.new`, "w", 0o600);
  fs.writeFileSync(file, JSON.stringify(state));
  fs.fsyncSync(file);
  fs.closeSync(file);
  fs.renameSync(`${stateFile}.new`, stateFile);
}

// Each window has its own count, so that a clock that was wrong neither lifts the cap nor blocks
// the present. The earliest windows are dropped first, and then count as full.
function forgetOldWindows() {
  const windows = Object.keys(state.counts).map(Number).sort((a, b) => a - b);
  for (const window of windows.slice(0, -WINDOWS_REMEMBERED)) {
    delete state.counts[window];
    state.fullBefore = Math.max(state.fullBefore, window + 1);
  }
}

function load() {
  if (!fs.existsSync(stateFile)) return { counts: {}, fullBefore: 0, unsent: null };
  const saved = JSON.parse(fs.readFileSync(stateFile, "utf8"));
  if (saved.counts) return saved;
  // This form holds only the latest window's count. If that window lies ahead, the present one
  // may have been used.
  const fullBefore = Math.min(saved.window, Math.floor(Date.now() / 1000) + 1);
  state = { counts: { [saved.window]: saved.count }, fullBefore, unsent: saved.unsent };
  if (Number.isFinite(fullBefore)) save();
  return state;
}

async function send() {
  const now = Math.floor(Date.now() / 1000);
  const window = now - ((now - START) % WINDOW);
  const count = state.counts[window] ?? 0;
  if (!state.unsent && (now < START || window < state.fullBefore || count >= CAP)) return 0;

  const secure = url.startsWith("https:");
  const request = (secure ? https : http).request(url, {
    method: "POST",
    agent: false,
    headers: { "Content-Type": "application/x-protobuf" },
    signal: AbortSignal.timeout(30_000),
  });
  request.once("socket", (socket) =>
    socket.once(secure ? "secureConnect" : "connect", () => {
      // Count the report against the cap only once connected, because it cannot leave before then.
      if (!state.unsent) {
        const unsent = makeBatch(window, randomize(VALUES.indexOf(theme))).toString("base64");
        state.counts[window] = count + 1;
        state.unsent = unsent;
        forgetOldWindows();
        save();
      }
      request.end(Buffer.from(state.unsent, "base64"));
    }),
  );
  const [answer] = await once(request, "response");
  answer.resume();
  if (answer.statusCode >= 300) throw new Error(`the collector answered ${answer.statusCode}`);
  state.unsent = null;
  save();
  return 1;
}

const [url, stateFile, theme] = process.argv.slice(2);
if (!VALUES.includes(theme)) {
  console.error(`usage: node client.mjs URL STATE_FILE THEME (one of: ${VALUES.join(", ")})`);
  process.exit(2);
}
let state;
try {
  state = load();
  if (!Number.isFinite(state.fullBefore)) throw new Error("it is not this client's state");
} catch (error) {
  console.error(`cannot read ${stateFile}: ${error.message}; remove it once this window has ended`);
  process.exit(1);
}
try {
  let sent = 0;
  if (state.unsent) sent += await send();
  console.log(`sent ${sent + (await send())} batch(es)`);
} catch (error) {
  console.error(`try again later: ${error.message}`);
  process.exitCode = 1;
}
