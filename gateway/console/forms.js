// Forms that send a change, and the dialogs and messages around them.

import { fill, h } from "./dom.js";
import { notice } from "./parts.js";

const ANNOUNCE_MS = 8000;

/** If `send` fails, its message appears above the buttons, and all that was typed stays. */
export function sendingForm(send, content, buttons) {
  const problem = h("div.problem");
  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy === "true") return; // A double click must not rotate a key twice.
    form.ariaBusy = "true";
    fill(problem);
    for (const control of form.elements) control.ariaInvalid = null;
    try {
      await send();
    } catch (error) {
      if (!form.isConnected) return announce(error.message, "bad");
      fill(problem, notice("bad", error.message));
      const control = error.param && form.elements.namedItem(error.param);
      if (control) Object.assign(control, { ariaInvalid: "true" }).focus({ preventScroll: true });
      problem.scrollIntoView({ block: "nearest" });
    }
    form.ariaBusy = "false";
  }
  const form = h("form.sending", { onsubmit }, content, problem, h("div.row", buttons));
  return form;
}

/** A modal dialog. It is outside the page, so it outlasts a change of page, and it is removed once closed. */
export function openDialog(title, content) {
  const onclose = () => dialog.remove();
  const dialog = h("dialog", { "aria-label": title, onclose }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Ask before `send` does what can't be undone. The focus starts on the content's field, or on Cancel. */
export function confirmFirst({ title, content, verb, send }) {
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const sendAndClose = async () => {
    await send();
    dialog.close();
  };
  const dialog = openDialog(title, sendingForm(sendAndClose, content, [cancel, h("button.danger", verb)]));
}

export function announce(text, tone = "good") {
  const message = notice(tone, text);
  fill(document.querySelector("#announcement"), message);
  setTimeout(() => message.remove(), ANNOUNCE_MS);
}
