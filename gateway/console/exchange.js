// One message and its reply.
//
// The reply is a background response. Its id therefore comes before the model's first token, it outlives a
// reload, and a cancel returns only once it is stored and can be continued.

import { Refusal, events, get, request } from "./api.js";
import { requestFields } from "./settings.js";

const LOST = "The connection to the gateway was lost. Check that the gateway is running, then reconnect.";
const GONE = "This reply is no longer stored.";
const UNCONFIRMED = "The page was reloaded as this was sent. Look in Turns to see whether it ran.";

export class Exchange {
  prompt;
  settings;
  approve; // This is true or false if the exchange answers requests for approval.
  sent = false;
  stopping = false;
  id;
  error;
  response;
  running = false;

  constructor(fields) {
    Object.assign(this, fields);
  }

  /** The tab saves all but the reply, which comes back from the gateway. */
  toJSON() {
    const { response, running, ...saved } = this;
    return saved;
  }

  get output() {
    return this.response?.output ?? [];
  }

  get requests() {
    return this.output.filter((item) => item.type === "mcp_approval_request");
  }

  /** The gateway has begun the reply, and this page has not seen it end. */
  get unfinished() {
    return this.response?.status === "in_progress";
  }

  /** The gateway died before it could store the reply, so only the message is in the history. */
  get abandoned() {
    return this.response?.status === "failed" && !this.response.turn;
  }

  get #silent() {
    return this.output.every((item) => item.type === "mcp_list_tools");
  }

  /** Whether the next turn continues from this one. A stopped or failed reply is stored with its rounds. */
  get inHistory() {
    const { response } = this;
    if (!response || this.unfinished) return false;
    if (!this.#silent || this.abandoned) return true;
    // Answers are acted on before the first step, so until then their requests are still open.
    if (this.approve !== undefined) return response.turn?.steps > 0;
    // A message that was itself refused would have every later turn refused too.
    return response.error?.code !== "invalid_prompt";
  }

  /** Whether this is in the history, or may yet be. */
  get counts() {
    return this.inHistory || this.running || this.unfinished;
  }

  /** Nothing came of the message, so sending it again repeats nothing. */
  get retriable() {
    return Boolean(this.error) && this.#silent && !this.abandoned && this.approve === undefined;
  }

  /** Send the message after `previous`, and follow the reply to its end. */
  async send(previous, changed) {
    const body = {
      ...requestFields(this.settings),
      input: this.approve === undefined ? this.prompt : answers(previous.requests, this.approve),
      previous_response_id: previous?.id,
      background: true,
      stream: true,
    };
    this.sent = true;
    changed();
    await this.#read(await accepted("v1/responses", body), changed);
  }

  /** Replay a reply from its start, and follow it to its end. */
  async follow(changed) {
    await this.#read(await accepted(`v1/responses/${this.id}?stream=true`), changed);
  }

  /** Fetch the reply as it is stored. */
  async load() {
    if (!this.id) {
      if (this.sent) this.error ??= { message: UNCONFIRMED };
      return;
    }
    try {
      this.#take(await get(`v1/responses/${this.id}`));
    } catch (error) {
      if (error.status !== 404) throw error;
      Object.assign(this, { id: undefined, response: undefined, error: { message: GONE } });
    }
  }

  /** A reply that has no id yet is cancelled when that arrives, so that its message is still stored. */
  stop(changed) {
    this.stopping = true;
    if (!this.id) return;
    // The stream brings the ending. If the cancel does not get through, Stop can be pressed again.
    this.cancel().catch(() => {
      this.stopping = false;
      changed();
    });
  }

  async cancel() {
    await accepted(`v1/responses/${this.id}/cancel`, {});
  }

  async #read(reply, changed) {
    for await (const event of events(reply)) {
      this.#apply(event);
      if (event.type === "response.created" && this.stopping) this.stop(changed);
      changed(event);
    }
    if (!this.response || this.unfinished) throw new Error(LOST);
  }

  /** An item that changes is replaced, so a view can tell by identity what to draw again. */
  #apply(event) {
    const { type, output_index: index } = event;
    if (type === "error") this.error = { message: event.message, code: event.code };
    else if (event.response && type !== "response.in_progress") this.#take(event.response);
    else if (index !== undefined) {
      const { output } = this;
      const item = output[index];
      if (event.item) output[index] = event.item;
      else if (type.endsWith("arguments.done")) output[index] = { ...item, arguments: event.arguments };
      else if (/(text|refusal)\.delta$/.test(type)) {
        output[index] = { ...item, streamed: (item.streamed ?? "") + event.delta };
      }
    }
  }

  #take(response) {
    // The stream's own error has the exact code, which the response lacks.
    const exact = response.error && this.error?.message === response.error.message;
    if (!exact) this.error = response.error ?? undefined;
    const { output } = this;
    this.response = response;
    this.id = response.id;
    if (this.abandoned) response.output = output;
  }
}

const answers = (requests, approve) =>
  requests.map(({ id }) => ({ type: "mcp_approval_response", approval_request_id: id, approve }));

async function accepted(path, body) {
  const reply = await request(path, { body });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => null));
  return reply;
}
