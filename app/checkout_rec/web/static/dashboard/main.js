// The dashboard's frame. A section is built on its first visit and kept, with any unsaved edits.

import { signIn, signOut } from "../shared/api.js";
import { byId, el, show } from "../shared/dom.js";
import { cycles } from "./cycles.js";
import { experiments } from "./experiments.js";
import { model } from "./model.js";
import { overview } from "./overview.js";
import { showError } from "./parts.js";
import { rules } from "./rules.js";
import { speed } from "./speed.js";
import { why } from "./why.js";

const REFRESH_MS = 5000;
// Each `build` gives {content, controls?, refresh?}. Live sections refresh while they are in view.
const SECTIONS = [
  { id: "overview", title: "Overview", build: overview, isLive: true },
  { id: "experiments", title: "Experiments", build: experiments },
  { id: "rules", title: "Rules", build: rules },
  { id: "why", title: "Why this offer?", build: why },
  { id: "model", title: "Model", build: model },
  { id: "cycles", title: "Purchase cycles", build: cycles },
  { id: "speed", title: "Speed", build: speed, isLive: true },
];
let current;
let timer;

async function refresh(section) {
  try {
    await section.view.refresh?.();
    section.problem.textContent = "";
  } catch (error) {
    if (error.status === 401) signOut();
    showError(section.problem, error);
  }
  if (section !== current || !section.isLive) return;
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(current), REFRESH_MS);
}

function navigate() {
  clearTimeout(timer);
  current = SECTIONS.find(({ id }) => location.hash === `#${id}`) ?? SECTIONS[0];
  current.view ??= current.build();
  current.problem ??= el("p.notice.bad", { role: "alert" });
  document.title = `${current.title} · checkout-rec`;
  show(
    document.querySelector("aside nav"),
    SECTIONS.map(({ id, title }) =>
      el("a", { href: `#${id}`, "aria-current": id === current.id && "page" }, title),
    ),
  );
  show(
    document.querySelector("#page main"),
    el("header.row", el("h1", current.title), current.view.controls),
    current.problem,
    current.view.content,
  );
  refresh(current);
}

await signIn({
  roles: ["admin"],
  title: "Sign in to the dashboard",
  hint: "Enter an admin key. It is forgotten when this tab closes.",
});
byId("sign-out").onclick = signOut;
addEventListener("hashchange", navigate);
document.addEventListener(
  "visibilitychange",
  () => !document.hidden && current.isLive && refresh(current),
);
navigate();
