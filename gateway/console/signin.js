import { hasKey, useKey } from "./api.js";
import { h } from "./dom.js";
import { field, notice } from "./parts.js";

export function signIn(refusal, retry) {
  const attributes = { type: "password", required: true, autocomplete: "off", "data-focus": true };
  const key = h("input", { ...attributes, pattern: "[ -~]+", title: "A key is one line of ASCII." });
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(key.value.trim());
    retry();
  };
  return h(
    "form.card.signin",
    { onsubmit },
    h("h1", "Sign in"),
    h(
      "p.muted",
      "The console shows every key's turns, so it needs a key with ",
      h("code", "admin: true"),
      " or ",
      h("code", "manage: true"),
      ".",
    ),
    field("Admin key", key),
    hasKey() && notice("bad", refusal.message),
    h("button.primary", "Sign in"),
    h("p.muted.small", "The key is kept in this tab until you close it or sign out."),
  );
}

export function signOut() {
  sessionStorage.clear();
  location.reload();
}
