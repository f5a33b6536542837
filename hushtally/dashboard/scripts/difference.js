// Two sides' figures over a period, and their difference, from what comparisons.py packed.
// The method is that of estimators/differences.py, and a test holds the two together.

const NORMAL_95 = 1.959964;
const LAPLACE_95 = 2.118303;
const within = (amount, least, most) => Math.min(Math.max(amount, least), most);

function floatsOf(base64) {
  const text = atob(base64);
  const count = text.length / 4;
  const byteAt = (_, at) => text.charCodeAt((at % 4) * count + (at >> 2));
  return new Float32Array(new Uint8Array(text.length).map(byteAt).buffer);
}

/** How many times its variance in single windows the local noise has, and the sample's weight. */
function repetition({ cap, oneIn, isLasting, repeated, collides }, windows, span) {
  const answers = Math.min(windows, Math.ceil((span - 1) / oneIn[0]) + 1);
  return {
    times: collides ? windows : 1 + (answers - 1) * repeated,
    sampled: isLasting ? 1 + (answers * cap - 1) * oneIn.at(-1) : 1,
    dispersion: (oneIn[0] - 1) * cap,
  };
}

/** Fieller's interval, as margins below and above the ratio. Null if noise explains the total. */
function ratioOf(sums, { times, sampled, dispersion }, isMean) {
  const { count, total, covariance, totalVariance } = sums;
  const ratio = count / total;
  const share = within(ratio, 0, 1);
  const spread = isMean ? 0 : total * share * (1 - share);
  const variance = sums.variance + (times - 1) * Math.max(sums.local - dispersion * spread, 0);
  const reach = NORMAL_95 + (LAPLACE_95 - NORMAL_95) * within(sums.heavy / variance ** 2, 0, 1);
  if (!(total > Math.max(LAPLACE_95 * Math.sqrt(totalVariance), 0.5))) return null;
  const noise = Math.max(variance - 2 * ratio * covariance + ratio ** 2 * totalVariance, 0);
  const atRatio = noise + sampled * spread;
  const a = total ** 2 - reach ** 2 * totalVariance;
  const b = reach ** 2 * (ratio * totalVariance - covariance);
  const root = Math.sqrt(b ** 2 + a * reach ** 2 * atRatio);
  return { ratio, below: (root - b) / a, above: (root + b) / a, error: Math.sqrt(atRatio) };
}

/**
 * Compares one figure on two sides, given by their places, over the blocks with these places.
 * Each of `first`, `second` and `difference` has a level, a low and a high end, or is null.
 */
export function differenceOf(packed, across, figure, sides, blocks) {
  const numbers = (across.floats ??= floatsOf(across.numbers));
  const [figures, rows] = [across.figures.length, across.sides.length * across.figures.length];
  const sumOf = (row) =>
    blocks.reduce((sum, at) => sum + numbers[row * packed.blocks.length + at], 0);
  const windows = blocks.reduce((sum, at) => sum + packed.blocks[at][2], 0);
  const span = packed.blocks[blocks.at(-1)][1] - packed.blocks[blocks[0]][0] + 1;
  const repeats = repetition(packed.noise, windows, span);
  const [name, , fieldSize] = across.figures[figure];
  let isUnfound = false;
  const [a, b] = sides.map((side) => {
    const entry = (field, at) => [field, sumOf(at * rows + side * figures + figure)];
    const sums = Object.fromEntries(packed.fields.map(entry));
    // A search lists a value when noise pushes it up, so the windows that have it would mislead.
    const isMissed = packed.noise.searches && sums.found < windows;
    isUnfound ||= isMissed;
    return isMissed ? null : ratioOf(sums, repeats, name === "");
  });
  const point = (level, below, above, least) => {
    const [low, high] = [level - below, level + above].map((end) => within(end, least, 1));
    return { level: level * packed.most, low: low * packed.most, high: high * packed.most };
  };
  const [first, second] = [a, b].map((e) => e && point(within(e.ratio, 0, 1), e.below, e.above, 0));
  if (!a || !b) return { windows, first, second, difference: null, isUnfound };

  // Two groups of a table come from the same reports, so their errors go together.
  const [local, release] = [0, 1].map((at) =>
    sumOf(packed.fields.length * rows + at * figures + figure),
  );
  const shared =
    (local * repeats.times + release) * (1 - a.ratio * fieldSize) * (1 - b.ratio * fieldSize);
  const correlation = within(shared / (a.error * b.error), -1, 1) || 0;
  const together = (x, y) => Math.sqrt(Math.max(x ** 2 + y ** 2 - 2 * correlation * x * y, 0));
  const margins = [together(b.below, a.above), together(b.above, a.below)];
  return {
    windows,
    first,
    second,
    difference: point(within(b.ratio - a.ratio, -1, 1), ...margins, -1),
  };
}
