// Text with a button that copies it.

import { h } from "./dom.js";

/** `name` tells one Copy button from the others, to a screen reader. */
export function copyable(name, text) {
  const source = h("pre", { tabindex: 0 }, text);
  const status = h("span.muted.small", { role: "status" });
  async function onclick() {
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied";
    } catch {
      // A page on plain HTTP has no Clipboard API, unless it is on localhost.
      getSelection().selectAllChildren(source);
      status.textContent = document.execCommand("copy") ? "Copied" : "Selected. Press Ctrl+C or ⌘C.";
    }
  }
  const button = h("button", { type: "button", "aria-label": `Copy ${name}`, onclick }, "Copy");
  return h("div.copyable", source, h("div.row", button, status));
}
