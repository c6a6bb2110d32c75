// The playground's conversation. Its exchanges run one at a time, each after the last that is in the history.

import { Exchange } from "./exchange.js";
import { load, save } from "./saved.js";

export class Thread {
  exchanges = [];
  saved = true;
  #name;
  #onchange;
  #queue = Promise.resolve();

  /** A key can read only its own replies, so each has its own conversation. */
  constructor(key) {
    this.#name = `turngate.thread.${key ?? ""}`;
  }

  /** A reply that is stopping does not count: the next message waits its turn behind it. */
  get busy() {
    return this.exchanges.some((each) => each.running && !each.stopping);
  }

  /** The exchange whose requests for approval can be answered now, if there is one. */
  get asking() {
    const last = this.exchanges.findLast((each) => each.counts);
    return last?.inHistory && last.requests.length ? last : undefined;
  }

  /** What became of an exchange's requests for approval. */
  verdict(exchange) {
    const later = this.exchanges.slice(this.exchanges.indexOf(exchange) + 1);
    const next = later.find((each) => each.counts);
    if (!next) return "needs approval";
    if (next.approve === undefined) return "withdrawn";
    return next.approve ? "approved" : "denied";
  }

  async restore() {
    this.exchanges = (load(this.#name) ?? []).map((fields) => new Exchange(fields));
    await this.#load();
  }

  /** Go on with what a reload interrupted. `onchange` is called whenever there is more to show. */
  resume(onchange) {
    this.#onchange = onchange;
    for (const each of this.exchanges) if (each.unfinished || !(each.sent || each.error)) this.#run(each);
  }

  send(prompt, settings) {
    this.#add({ prompt, settings });
  }

  answer(approve, settings) {
    const { asking } = this;
    if (!asking) return;
    const last = this.exchanges.at(-1);
    // This answer takes the place of one that did not get through.
    if (last !== asking && last.approve !== undefined) this.exchanges.pop();
    const names = asking.requests.map(({ name }) => name).join(", ");
    this.#add({ prompt: `${approve ? "Approve" : "Deny"}: ${names}`, settings, approve });
  }

  /** Send the last message again, in its own place. */
  retry(settings) {
    if (this.exchanges.at(-1).retriable) this.send(this.exchanges.pop().prompt, settings);
  }

  reconnect() {
    if (!this.busy) this.#run(this.exchanges.at(-1));
  }

  stop() {
    for (const each of this.exchanges) if (each.running) each.stop(this.#changed);
    this.#changed();
  }

  clear() {
    this.stop();
    this.exchanges = [];
    this.#changed();
  }

  #add(fields) {
    this.exchanges.push(new Exchange(fields));
    this.#run(this.exchanges.at(-1));
  }

  #run(exchange) {
    Object.assign(exchange, { running: true, error: undefined });
    this.#changed();
    this.#queue = this.#queue.then(async () => {
      try {
        await (exchange.id ? exchange.follow(this.#changed) : this.#send(exchange));
      } catch (error) {
        exchange.error = { message: error.message, code: error.code, wantsKey: error.wantsKey };
        // Mark what has expired or been erased, so that the next try starts from what is left.
        if (error.status === 404) await this.#load().catch(() => {});
      }
      exchange.running = false;
      this.#changed();
    });
  }

  async #send(exchange) {
    const position = this.exchanges.indexOf(exchange);
    if (position < 0) return; // The conversation was cleared while this waited.
    const earlier = this.exchanges.slice(0, position);
    // A reply whose stream broke may have gone on to run tools, which the model must know of.
    for (const each of earlier.filter(({ unfinished }) => unfinished)) {
      await each.cancel();
      await each.load();
    }
    await exchange.send(earlier.findLast((each) => each.inHistory), this.#changed);
  }

  #load() {
    return Promise.all(this.exchanges.map((each) => each.load()));
  }

  /** Of a stream's events, only those that carry the whole response change what is saved. */
  #changed = (event) => {
    if (!event || event.response) this.saved = save(this.#name, this.exchanges);
    this.#onchange();
  };
}
