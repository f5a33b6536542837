/** Conversions between text and bytes that work alike in Node.js and in a browser. */

export const utf8 = (text: string): Uint8Array => new TextEncoder().encode(text);

export const viewOf = (bytes: Uint8Array): DataView =>
  new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export const toHex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

export const isHex = (text: unknown): text is string =>
  typeof text === "string" && text.length % 2 === 0 && !/[^0-9a-f]/i.test(text);

export const fromHex = (hex: string): Uint8Array =>
  Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
