/** Writes the protobuf messages of protos/report.proto. A runtime would outweigh this library. */

import { utf8 } from "./bytes.js";

/** The randomized fields of a report. */
export interface Payload {
  cohort?: number;
  index?: number;
  bits?: Uint8Array;
  indexes?: readonly number[];
}

export interface Report extends Payload {
  metric: string;
  fingerprint: number;
  time: number;
  segment: string;
}

/** Bit i is bit i % 8 of byte floor(i / 8). */
export function packedBits(bits: readonly boolean[]): Uint8Array {
  const packed = new Uint8Array(Math.ceil(bits.length / 8));
  bits.forEach((bit, at) => (packed[at >> 3]! |= Number(bit) << (at % 8)));
  return packed;
}

export function reportBytes(report: Report): number[] {
  const { indexes = [] } = report;
  return [
    ...bytesField(1, utf8(report.metric)),
    ...numberField(2, report.time),
    ...numberField(3, report.cohort),
    ...numberField(4, report.index),
    ...bytesField(5, report.bits),
    ...fixed32Field(6, report.fingerprint),
    ...bytesField(7, utf8(report.segment)),
    ...bytesField(8, indexes.flatMap(varint)),
  ];
}

export function batchBytes(reports: readonly number[][], id: Uint8Array): Uint8Array {
  const framed = reports.flatMap((report) => [0x0a, ...varint(report.length), ...report]);
  return Uint8Array.from([...framed, ...bytesField(2, id)]);
}

// It divides, since JavaScript's shifts keep only 32 bits.
const varint = (number: number): number[] =>
  number < 128 ? [number] : [(number % 128) + 128, ...varint(Math.floor(number / 128))];

export const fixed32Field = (field: number, number: number): number[] =>
  number ? [(field << 3) | 5, ...[0, 8, 16, 24].map((by) => (number >>> by) & 255)] : [];

export const numberField = (field: number, number = 0): number[] =>
  number ? [field << 3, ...varint(number)] : [];

export const bytesField = (field: number, content: Uint8Array | number[] = []): number[] =>
  content.length ? [(field << 3) | 2, ...varint(content.length), ...content] : [];
