/** What the operator may learn from the relay's deliveries. A device checks that itself. */

import * as json from "../json.js";
import { isOver, withKeys } from "../manifest.js";
import { aboveZero, type RelayedMetric } from "./metric.js";

export interface Budget {
  epsilon: number;
  delta: number;
  /** In seconds. */
  per: number;
}

/** Throws TypeError if the metrics' cover is too small for it. */
export function budgetOf(given: unknown, metrics: RelayedMetric[]): Budget {
  const budget = withKeys(given, "epsilon delta per");
  const epsilon = json.at(budget, "epsilon", aboveZero);
  const delta = json.at(budget, "delta", aboveZero);
  const per = json.at(budget, "per", json.positive);
  if (delta >= 1) throw new TypeError("delta: must be below 1");
  if (epsilon > 1e6) throw new TypeError("epsilon: must be at most a million");
  const rho = metrics.reduce((sum, each) => sum + each.envelopesIn(per) / (2 * each.sigma ** 2), 0);
  const spent = epsilonOf(rho, delta);
  if (spent <= epsilon * (1 + 1e-6)) return { epsilon, delta, per };
  throw new TypeError(`the metrics' sigmas give an epsilon of ${spent}, which is over it`);
}

/** Converts zCDP at the best Rényi order, which bisection finds. Every order gives a true bound. */
function epsilonOf(rho: number, delta: number): number {
  let [low, high] = [1, 1 / delta];
  for (let step = 0; step < 64; step++) {
    const order = Math.sqrt(low) * Math.sqrt(high);
    if (rho * (order - 1) ** 2 + Math.log(delta * order) > 0) high = order;
    else low = order;
  }
  return high * rho + Math.log(1 - 1 / high) - Math.log(delta * high) / (high - 1);
}

/** For one value in place of another: twice the most rho that the budget allows. */
export function changedEpsilon({ epsilon, delta }: Budget): number {
  let [low, high] = [0, epsilon + 40]; // no delta below 1 allows more
  for (let step = 0; step < 64; step++) {
    const rho = (low + high) / 2;
    if (epsilonOf(rho, delta) <= epsilon) low = rho;
    else high = rho;
  }
  return epsilonOf(2 * high, delta);
}

/** Every budget is looser than a damaged one. */
export const isLooser = ({ epsilon, delta, per }: Budget, agreed: unknown): boolean =>
  !json.isObject(agreed) ||
  isOver(epsilon, agreed.epsilon) ||
  isOver(delta, agreed.delta) ||
  typeof agreed.per !== "number" ||
  per < agreed.per;
