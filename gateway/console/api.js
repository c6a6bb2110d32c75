// Requests to the gateway that served this page.

const ROOT = new URL("..", import.meta.url);
const KEY = "turngate.key";

export const baseUrl = new URL("v1", ROOT).href;
export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const useKey = (key) => sessionStorage.setItem(KEY, key);

export class Refusal extends Error {
  constructor(status, body) {
    super(body?.error?.message ?? `The gateway answered with status ${status}.`);
    this.status = status;
    this.code = body?.error?.code;
  }

  get wantsKey() {
    return this.code === "invalid_api_key" || this.code === "admin_only";
  }
}

/** A GET, or a POST if there is a body. */
export async function request(path, { body, signal } = {}) {
  const headers = {
    ...(hasKey() && { authorization: `Bearer ${sessionStorage.getItem(KEY)}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const method = body ? "POST" : "GET";
  try {
    return await fetch(new URL(path, ROOT), { method, headers, signal, body: body && JSON.stringify(body) });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The gateway could not be reached.");
  }
}

export async function get(path, query = {}) {
  const response = await request(`${path}?${queryString(query)}`);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response.json();
}

export const queryString = (query) =>
  new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();

/** The events of a stream. The gateway writes each one's JSON on a single line. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}
