// Requests to the gateway that served this page.

const ROOT = new URL("..", import.meta.url);
const KEY = "turngate.key";
const ADVICE = "Check that it is running and that you are online, then try again.";

export const rootUrl = ROOT.href.replace(/\/$/, "");
export const baseUrl = new URL("v1", ROOT).href;
export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const useKey = (key) => sessionStorage.setItem(KEY, key);

export class Refusal extends Error {
  constructor(status, body) {
    // The gateway's own errors have a message, so one without it comes from a proxy in front.
    super(body?.error?.message ?? `The gateway did not answer (status ${status} from a proxy). ${ADVICE}`);
    this.status = status;
    this.code = body?.error?.code;
    this.param = body?.error?.param;
  }

  get wantsKey() {
    return this.code === "invalid_api_key" || this.code === "admin_only";
  }
}

/** `path` has no leading slash, so that it stays under a proxy's prefix. With a body, POST is the default. */
export async function request(path, { body, signal, method = body ? "POST" : "GET" } = {}) {
  const headers = {
    ...(hasKey() && { authorization: `Bearer ${sessionStorage.getItem(KEY)}` }),
    ...(body && { "content-type": "application/json" }),
  };
  try {
    return await fetch(new URL(path, ROOT), { method, headers, signal, body: body && JSON.stringify(body) });
  } catch (error) {
    throw signal?.aborted ? error : new Error(`The gateway at ${rootUrl} could not be reached. ${ADVICE}`);
  }
}

/** The JSON of a reply. Any status but success throws a Refusal. */
export async function call(method, path, body) {
  const response = await request(path, { method, body });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response.json().catch(connectionLost);
}

export const get = (path, query = {}) => call("GET", `${path}?${queryString(query)}`);

export const queryString = (query) =>
  new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();

/** The events of a stream. The gateway writes each one's JSON on a single line. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader.read().catch(connectionLost);
  let rest = "";
  for (let read = await next(); !read.done; read = await next()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** A browser says only "network error" when a body is cut off. */
function connectionLost(error) {
  if (error.name === "AbortError") throw error;
  throw new Error(`The connection to the gateway was lost before its reply was complete. ${ADVICE}`);
}
