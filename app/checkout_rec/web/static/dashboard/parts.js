// The pieces that the dashboard's sections share.

import { button, el } from "../shared/dom.js";

export const STRATEGIES = ["earn", "blend", "ctransrec", "ctransrec+ctrec", "popular"];

export const card = (title, note, ...children) =>
  el("section.card.stack", el("div", el("h2", title), note && el("p.note", note)), children);

export const figure = (name, value, note) =>
  el(
    "div.card.figure",
    { role: "group", "aria-label": name },
    el("p", name),
    el("b", value),
    el("p.note", note),
  );

export const badge = (text, tone = "") => el(`span.badge${tone && `.${tone}`}`, text);

export const empty = (heading, text) =>
  el("div.card.empty", el("h2", heading), el("p.muted", text));

export const simulatedNotice = ({ simulated }) =>
  simulated &&
  el("p.notice.warn", "These results are simulated: the shop and its shoppers are invented.");

export const field = (name, control, note) =>
  el("label.field", name, control, note && el("span.note", note));

/** Columns from `numbersFrom` on are set flush right. */
export function table(headings, rows, numbersFrom = 1) {
  const cells = (tag, values) =>
    el(
      "tr",
      values.map((value, at) => el(at >= numbersFrom ? `${tag}.number` : tag, value)),
    );
  return el(
    "div.scrolls",
    el(
      "table",
      el("thead", cells("th", headings)),
      el(
        "tbody",
        rows.map((row) => cells("td", row)),
      ),
    ),
  );
}

/** Buttons of which one is pressed; `choices` are [value, label] pairs. */
export function switcher(choices, chosen, onChoose) {
  const buttons = choices.map(([value, label]) => {
    const choice = button(label, () => {
      for (const other of buttons) other.ariaPressed = String(other === choice);
      onChoose(value);
    });
    choice.ariaPressed = String(value === chosen);
    return choice;
  });
  return el("div.switcher", buttons);
}

export function showError(notice, error) {
  notice.textContent = error.message;
  if (error.status === undefined) reportError(error); // a fault in the page, not a refusal
}

/** A notice, and a function that runs a call and puts its failure there. */
export function attempts() {
  const notice = el("p.notice.bad", { role: "alert" });
  async function attempt(call) {
    notice.textContent = "";
    await call().catch((error) => showError(notice, error));
  }
  return [notice, attempt];
}
