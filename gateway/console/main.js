// Show the page that the address names, or ask for a key.

import { get } from "./api.js";
import { connect } from "./connect.js";
import { fill, h } from "./dom.js";
import { keys } from "./keys.js";
import { badge, empty, notice } from "./parts.js";
import { playground } from "./playground.js";
import { sessions } from "./sessions.js";
import { signIn, signOut } from "./signin.js";
import { targets } from "./targets.js";
import { teams } from "./teams.js";
import { turn } from "./turn.js";
import { turns } from "./turns.js";
import { usage } from "./usage.js";

const PAGES = new Map(Object.entries({ playground, turns, sessions, usage, targets, keys, teams, connect }));
const main = document.querySelector("main");
const nav = document.querySelector("nav");
let about;
let latest;

async function show() {
  const url = (latest = new URL(location.hash.replace(/^#\/*/, ""), "console://pages/"));
  const [, name, id] = url.pathname.split("/");
  const section = PAGES.has(name) ? name : "playground";
  const page = section === "turns" && id ? turn : PAGES.get(section);
  main.ariaBusy = "true";
  let content;
  try {
    about ??= await get("console/api/about");
    content = await page({ about, id, query: Object.fromEntries(url.searchParams), go });
  } catch (error) {
    if (error.wantsKey) about = undefined;
    content = error.wantsKey ? signIn(error, show) : failed(error);
  }
  if (url !== latest) return; // A later click overtook this one.
  showFrame(section, id);
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  fill(main, content).ariaBusy = "false";
  scrollTo(0, 0);
  const next = (focused && document.getElementById(focused)) || main.querySelector("[data-focus]") || main;
  next.focus({ preventScroll: true });
  content.dispatchEvent(new Event("shown"));
}

/** Navigate to a page. Navigating to the current one reloads its data. */
function go(hash) {
  if (hash === location.hash) show();
  else location.hash = hash;
}

function showFrame(section, id) {
  nav.hidden = !about;
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${id ? readable(id) : link.textContent} · Turngate`;
  }
  fill(
    document.querySelector("#session"),
    about?.demo && badge("warn", "Demo: simulated models"),
    about?.key && [h("span.muted", about.key), h("button", { onclick: signOut }, "Sign out")],
  );
}

/** Unlike decodeURIComponent, this does not throw on a stray percent sign. */
const readable = (id) => new URLSearchParams(`id=${id}`).get("id");

const failed = (error) =>
  empty(
    "This page could not be loaded",
    notice("bad", error.message),
    h("button", { onclick: show }, "Try again"),
  );

addEventListener("hashchange", show);
nav.addEventListener("click", ({ target }) => target.hash === location.hash && show());
show();
