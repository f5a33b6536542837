/**
 * The mechanisms of docs/wire-format.md. Each turns one valid value into a report's fields.
 *
 * Every draw asks for the outcome that hides the value, so that rounding can only add noise.
 */

import { utf8 } from "./bytes.js";
import { ascending, type Coins, FRESH } from "./coins.js";
import { bloomBits, bucketOf, lastingCoins, type Memory, memoryOf } from "./hashing.js";
import { JOINER, type Mechanism, type Metric, NO_NUMBER, type ParametersOf } from "./manifest.js";
import { type Reported, reported } from "./values.js";
import { packedBits, type Payload } from "./wire.js";

export type Randomizer<Parameters> = (
  coins: Coins,
  value: Reported,
  parameters: Parameters,
  metric: Metric,
  memory: Memory,
) => Payload;

/** A position in a list, and the length of that list. */
type Place = [truth: number, choices: number];

/** These have their own way to remember noise, whether or not the metric is lasting. */
const REMEMBERING: Mechanism[] = ["one_bit_mean", "d_bit_flip", "rappor"];

/** One report's fields. Whatever is held, they are valid and meet the metric's epsilon. */
export function randomize(metric: Metric, held: unknown, secret: Uint8Array): Payload {
  const randomizer = (metric.randomizer ?? RANDOMIZERS[metric.mechanism]) as Randomizer<unknown>;
  const memory = memoryOf(secret, metric.name, metric.fingerprint);
  // A new stand-in for each report would show that a lasting value is bad.
  const value = reported(
    metric,
    held,
    metric.lasting ? lastingCoins(memory, "stand-in", "") : FRESH,
  );
  const lasts = metric.lasting && !REMEMBERING.includes(metric.mechanism);
  const coins = lasts ? lastingCoins(memory, "lasting", keyOf(metric, value)) : FRESH;
  return randomizer(coins, value, metric.parameters, metric, memory);
}

/** What a lasting value's coins depend on. Values that count as the same share it. */
function keyOf(metric: Metric, value: Reported): string | number {
  if (metric.kind === "number") return bucketAmong(metric.parameters.edges as number[], value);
  if (metric.kind === "set")
    return (value as string[]).map((each) => each.normalize()).join(JOINER);
  return metric.kind === "text" ? (value as string) : place(metric, value)[0];
}

export function bucketAmong(edges: number[], value: Reported): number {
  if (value === NO_NUMBER) return edges.length - 1;
  return edges.slice(1, -1).filter((edge) => edge <= (value as number)).length;
}

/** A table lists every combination, with its first field the most significant. */
export function place(metric: Metric, value: Reported): Place {
  const texts = [value].flat() as string[];
  const columns = metric.kind === "table" ? metric.fields.map(([, each]) => each) : [metric.values];
  return columns.reduce<Place>(
    ([position, count], { listed }, at) => [
      position * listed.length + listed.indexOf(texts[at]!),
      count * listed.length,
    ],
    [0, 1],
  );
}

const flipRate = (epsilon: number): number => 1 / (Math.exp(epsilon) + 1);

const flipped = (coins: Coins, bit: boolean, rate: number): Uint8Array =>
  packedBits([bit !== coins.chance(rate)]);

export function respond(coins: Coins, [truth, choices]: Place, epsilon: number): number {
  const lies = coins.chance((choices - 1) / (Math.exp(epsilon) + choices - 1));
  return lies ? (truth + 1 + coins.below(choices - 1)) % choices : truth;
}

function subset(coins: Coins, [truth, choices]: Place, size: number, epsilon: number): number[] {
  const misses = coins.chance((choices - size) / (size * Math.exp(epsilon) + choices - size));
  const others = coins
    .distinctBelow(choices - 1, misses ? size : size - 1)
    .map((each) => (each < truth ? each : each + 1));
  return misses ? others : [...others, truth].sort(ascending);
}

function hashedResponse(
  coins: Coins,
  value: Uint8Array,
  cohort: number,
  { buckets, local_epsilon }: ParametersOf<"local_hashing">,
): Payload {
  return {
    cohort,
    index: respond(coins, [bucketOf(value, cohort, buckets), buckets], local_epsilon),
  };
}

const RANDOMIZERS: { [Name in Mechanism]: Randomizer<ParametersOf<Name>> } = {
  randomized_response: (coins, value, { local_epsilon }, metric) => ({
    index: respond(coins, place(metric, value), local_epsilon),
  }),

  unary_encoding(coins, value, { local_epsilon }, metric) {
    const [truth, count] = place(metric, value);
    const rate = flipRate(local_epsilon);
    return {
      bits: packedBits(coins.uniforms(count).map((coin, at) => coin < (at === truth ? 0.5 : rate))),
    };
  },

  subset_selection: (coins, value, { local_epsilon, subset_size }, metric) => ({
    indexes: subset(coins, place(metric, value), subset_size, local_epsilon),
  }),

  histogram(coins, value, { local_epsilon, edges, group_size, groups, ...sizes }, { hasNone }) {
    const bucket = bucketAmong(edges, value);
    const group = value === NO_NUMBER ? groups - 1 : Math.floor(bucket / group_size);
    const cohort = coins.below(2);
    const indexes = cohort
      ? subset(coins, [group, groups], sizes.group_subset_size, local_epsilon)
      : subset(
          coins,
          [bucket, edges.length - 1 + +hasNone],
          sizes.bucket_subset_size,
          local_epsilon,
        );
    return { cohort, indexes };
  },

  sampled_flags(coins, items, { local_epsilon }, { values: { listed } }) {
    const index = coins.below(listed.length);
    const isHeld = (items as string[]).includes(listed[index]!);
    return { index, bits: flipped(coins, isHeld, flipRate(local_epsilon)) };
  },

  local_hashing: (coins, value, parameters) =>
    hashedResponse(coins, utf8(value as string), coins.below(parameters.cohorts), parameters),

  set_hashing(coins, value, { local_epsilon, cohorts, buckets, max_items }) {
    const items = value as string[];
    const kept = coins.distinctBelow(items.length, Math.min(items.length, max_items));
    const [cohort, odds, spare] = [
      coins.below(cohorts),
      Math.exp(local_epsilon),
      buckets - max_items,
    ];
    // Two items in one bucket must not make it twice as likely.
    const hit = [...new Set(kept.map((at) => bucketOf(utf8(items[at]!), cohort, buckets)))];
    hit.sort(ascending);
    const missRate = ((max_items - hit.length) * odds + spare) / (max_items * odds + spare);
    if (hit.length && !coins.chance(missRate))
      return { cohort, index: hit[coins.below(hit.length)]! };
    let index = coins.below(buckets - hit.length);
    for (const bucket of hit) if (index >= bucket) index++;
    return { cohort, index };
  },

  heavy_hitters(coins, value, parameters) {
    const { cohorts, max_length } = parameters;
    const bytes = utf8(value as string);
    let length = Math.min(bytes.length, max_length);
    while ((bytes[length] ?? 0) >> 6 === 0b10) length--; // to the start of a character
    const padded = new Uint8Array(max_length + 1).fill(length === bytes.length ? 0xff : 0xfe);
    padded.set(bytes.subarray(0, length));
    const cohort = coins.below(max_length * cohorts);
    return hashedResponse(
      coins,
      padded.subarray(0, Math.floor(cohort / cohorts) + 2),
      cohort,
      parameters,
    );
  },

  count_mean_sketch(coins, value, { local_epsilon, rows, columns }) {
    const [cohort, rate] = [coins.below(rows), flipRate(local_epsilon / 2)];
    const truth = bucketOf(utf8(value as string), cohort, columns);
    const bits = coins.uniforms(columns).map((coin, at) => (at === truth) !== coin < rate);
    return { cohort, bits: packedBits(bits) };
  },

  hadamard_sketch(coins, value, { local_epsilon, rows, columns }) {
    const [cohort, index] = [coins.below(rows), coins.below(columns)];
    const shared = index & bucketOf(utf8(value as string), cohort, columns);
    const isPlus = shared.toString(2).replaceAll("0", "").length % 2 === 0;
    return { cohort, index, bits: flipped(coins, isPlus, flipRate(local_epsilon)) };
  },

  one_bit_mean(coins, value, { local_epsilon, maximum, steps, gamma }, _, memory) {
    const alpha = memory("alpha", "", 1)[0]!;
    const point = Math.min(Math.floor(((value as number) / maximum) * steps + alpha), steps);
    const [rounding, lying] = memory("bit", point, 2) as [number, number];
    const [isUp, lies] = [rounding < point / steps, lying < flipRate(local_epsilon)];
    return { bits: flipped(coins, isUp !== lies, gamma) };
  },

  d_bit_flip(_, value, { local_epsilon, buckets, d }, { highest }, memory) {
    const truth = Math.min(Math.floor(((value as number) * buckets) / highest), buckets - 1);
    const ranks = memory("buckets", "", buckets);
    const ranked = [...ranks.keys()].sort((one, other) => ranks[one]! - ranks[other]!);
    const [indexes, rate] = [ranked.slice(0, d).sort(ascending), flipRate(local_epsilon / 2)];
    const bits = memory("bits", truth, d).map(
      (coin, at) => (indexes[at] === truth) !== coin < rate,
    );
    return { bits: packedBits(bits), indexes };
  },

  rappor(coins, value, parameters, metric, memory) {
    const { f, p, q, bits, cohorts } = parameters;
    const cohort = Math.floor(memory("cohort", "", 1)[0]! * cohorts);
    const text = [value].flat().join(JOINER);
    const bloom =
      metric.kind === "text" ? bloomBits(text, cohort, parameters) : [place(metric, value)[0]];
    const permanent = memory("permanent", text, bits).map(
      (coin, at) => coin < f / 2 || (coin >= f && bloom.includes(at)),
    );
    const sent = coins.uniforms(bits).map((coin, at) => coin < (permanent[at] ? q : p));
    return { cohort, bits: packedBits(sent) };
  },
};
