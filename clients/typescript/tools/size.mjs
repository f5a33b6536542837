// Fails if the browser bundle, with its dependency, has grown too large.
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

const LIMIT = 18_600;
const { length } = gzipSync(readFileSync("dist/browser.min.js"));
console.log(`dist/browser.min.js is ${length} bytes gzipped, and must be under ${LIMIT}`);
process.exitCode = length < LIMIT ? 0 : 1;
