// Fails if a browser bundle, with its dependencies, has grown too large.
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

const LIMITS = { "dist/browser.min.js": 19_900, "dist/browser-relay.min.js": 28_000 };
for (const [file, limit] of Object.entries(LIMITS)) {
  const { length } = gzipSync(readFileSync(file));
  console.log(`${file} is ${length} bytes gzipped, and must be under ${limit}`);
  if (length >= limit) process.exitCode = 1;
}
