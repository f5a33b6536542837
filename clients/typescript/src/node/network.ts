/**
 * Makes a flush's requests in a worker thread.
 *
 * A socket that is connecting keeps Node.js from exiting, even after `unref`. A thread does not. It
 * is also out of reach of an app's tracing, which would add headers that identify the device.
 */

import { Worker } from "node:worker_threads";
import { type Answer, type Network, NetworkError, TIMEOUT_MILLISECONDS } from "../platform.js";
import type { Order, Reply } from "./worker.js";

/** `worker.ts` as text, which the build fills in. An app's bundler cannot lose or change it. */
declare const WORKER_SOURCE: string;

export class ThreadNetwork implements Network {
  #worker: Worker | undefined;
  #onReply: ((reply: Reply) => void) | undefined;

  async connect(url: string): Promise<void> {
    await this.#order({ connect: url });
  }

  async request(
    url: string,
    body?: Uint8Array,
    needsText = !body,
    type = "application/x-protobuf",
  ): Promise<Answer> {
    return (await this.#order({ request: url, body, needsText, type }))!;
  }

  close(): void {
    void this.#worker?.removeAllListeners("message").terminate();
    this.#worker = undefined;
  }

  async #order(order: Order): Promise<Answer | undefined> {
    const worker = (this.#worker ??= this.#start());
    const { answer, failure, cause } = await new Promise<Reply>((resolve) => {
      const timer = setTimeout(() => {
        this.close();
        resolve({ failure: "it timed out" });
      }, TIMEOUT_MILLISECONDS).unref();
      this.#onReply = (reply) => {
        clearTimeout(timer);
        resolve(reply);
      };
      worker.postMessage(order);
    });
    if (failure !== undefined) throw new NetworkError(failure, { cause });
    return answer;
  }

  #start(): Worker {
    // Tracing is often loaded by `--require` in NODE_OPTIONS, which a thread would run again.
    const env = { ...process.env, NODE_OPTIONS: "" };
    const worker = new Worker(WORKER_SOURCE, { eval: true, execArgv: [], env });
    worker.on("message", (reply: Reply) => this.#onReply?.(reply));
    worker.on("error", (error) => {
      if (worker !== this.#worker) return;
      this.close();
      this.#onReply?.({ failure: error.message });
    });
    worker.unref();
    return worker;
  }
}
