// The cards of the rules editor. Each edits the document in place, so other fields pass through.

import { el, removeButton, show } from "../shared/dom.js";
import { STRATEGIES, card, field } from "./parts.js";
import { CATEGORIES, ITEMS, categoryPicker, itemName, itemPicker, listField } from "./pickers.js";

const MINUTE_MS = 60_000;

/** Fields bound to `owner[name]`. They call `changed` after each edit. */
function fieldsOf(owner, changed) {
  function set(name, value) {
    owner[name] = value;
    changed();
  }
  return {
    list: (name, label, kind) =>
      listField(label, kind, owner[name] ?? [], (values) => set(name, values)),
    check: (name, label) => checkbox(label, owner[name], (isOn) => set(name, isOn)),
    number: (name, attributes, scale = 1) =>
      el("input", {
        type: "number",
        step: "any",
        ...attributes,
        value: owner[name] == null ? "" : Number((owner[name] * scale).toPrecision(12)),
        oninput: ({ target }) =>
          set(name, target.value === "" ? null : target.valueAsNumber / scale),
      }),
    time(name) {
      const time = owner[name] && new Date(owner[name]);
      const local = time && new Date(time - time.getTimezoneOffset() * MINUTE_MS);
      return el("input", {
        type: "datetime-local",
        max: "9999-12-31T23:59",
        value: local?.toISOString().slice(0, 16),
        oninput: ({ target }) =>
          set(name, target.value ? new Date(target.value).toISOString() : null),
      });
    },
  };
}

const checkbox = (label, checked, onChange) =>
  el(
    "label.check",
    el("input", { type: "checkbox", checked, onchange: (e) => onChange(e.target.checked) }),
    label,
  );

function strategyPicker(rules, changed) {
  const onchange = ({ target }) => {
    rules.default_strategy = target.value || null;
    changed();
  };
  return el(
    "select",
    { onchange, value: rules.default_strategy },
    el("option", { value: "" }, "The default"),
    STRATEGIES.map((name) => el("option", name)),
  );
}

function withinReach(rules, changed) {
  const lists = el("div.stack");
  const isOn = () => rules.allowed_items != null || rules.allowed_categories != null;
  const warning = el("p.notice.warn");
  function warn() {
    const isEmpty = isOn() && !rules.allowed_items?.length && !rules.allowed_categories?.length;
    warning.textContent = isEmpty ? "While both lists are empty, nothing is offered." : "";
  }
  function draw() {
    const { list } = fieldsOf(rules, () => (warn(), changed()));
    show(
      lists,
      isOn() && [
        list("allowed_items", "Allowed items", ITEMS),
        list("allowed_categories", "Allowed categories", CATEGORIES),
      ],
    );
    warn();
  }
  draw();
  const toggle = checkbox("Offer only what is listed here", isOn(), (turnedOn) => {
    rules.allowed_items = turnedOn ? [] : null;
    rules.allowed_categories = null;
    draw();
    changed();
  });
  return card(
    "Within reach",
    "For counters where the customer cannot go back to the shelves",
    toggle,
    warning,
    lists,
  );
}

/** Pins or boosts. A new one starts as `fresh`, with the item or category that was picked. */
function timedRules(rules, name, changed, fresh) {
  const rows = el("ul.timed");
  function replace(list) {
    rules[name] = list;
    draw();
    changed();
  }
  function row(rule) {
    const { number, time } = fieldsOf(rule, changed);
    return el(
      "li",
      el(
        "b",
        rule.item_id ? itemName(rule.item_id) : `All of ${rule.category}`,
        rule.ends && new Date(rule.ends) < new Date() && el("span.note", " Ended"),
      ),
      "factor" in rule &&
        field("Factor", number("factor", { min: 0.001, max: 1000, required: true })),
      field("From", time("starts")),
      field("Until", time("ends")),
      removeButton(rule.item_id ?? rule.category, () =>
        replace(rules[name].filter((other) => other !== rule)),
      ),
    );
  }
  const draw = () => show(rows, rules[name]?.map(row));
  const adding = (key) => (values) =>
    replace([...(rules[name] ?? []), ...values.map((value) => ({ [key]: value, ...fresh }))]);
  draw();
  return [rows, adding];
}

export function storeCards(rules, changed) {
  const { list, number } = fieldsOf(rules, changed);
  const [pins, pin] = timedRules(rules, "pins", changed, {});
  const [boosts, boost] = timedRules(rules, "boosts", changed, { factor: 2 });
  const optional = { placeholder: "No limit", min: 0 };
  return [
    el(
      "div.halves",
      card(
        "Never offer",
        "Holds on every till within a second of saving",
        list("blocked_items", "Blocked items", ITEMS),
        list("blocked_categories", "Blocked categories", CATEGORIES),
      ),
      withinReach(rules, changed),
    ),
    card(
      "Strategy and limits",
      null,
      el(
        "div.fields",
        field(
          "Strategy",
          strategyPicker(rules, changed),
          "For tills that name none. “earn” ranks by added profit",
        ),
        field(
          "Highest price",
          number("max_price", optional),
          "Items with no known price are left out too",
        ),
        field(
          "Lowest score, %",
          number("min_score", { ...optional, max: 100 }, 100),
          "Below it, nothing is shown",
        ),
        field(
          "Times passed over",
          number("max_passes", { ...optional, min: 1, max: 100, step: 1 }),
          "Then that offer rests for that customer",
        ),
      ),
    ),
    card(
      "Pins",
      "A pinned item is offered first whenever it may be offered. Times are this computer's, and optional.",
      pins,
      el("div.halves", itemPicker("Pin an item", pin("item_id"))),
    ),
    card(
      "Boosts",
      "A factor of 2 ranks an item as if it earned, or sold, twice as much; 0.5, half as much.",
      boosts,
      el(
        "div.halves",
        itemPicker("Boost an item", boost("item_id")),
        categoryPicker("Boost a category", boost("category")),
      ),
    ),
  ];
}

export function chainCards(rules, builtInTerms, changed) {
  const { list, check } = fieldsOf(rules, changed);
  const terms = el("textarea", {
    rows: 8,
    value: (rules.restricted_terms ?? []).join("\n"),
    oninput() {
      const typed = terms.value.split("\n").map((term) => term.trim());
      rules.restricted_terms = typed.some(Boolean) ? typed.filter(Boolean) : null;
      changed();
    },
  });
  const builtIn = el(
    "details",
    el("summary", "The built-in English terms, which always hold"),
    el("p", builtInTerms.join(", ")),
  );
  return card(
    "Safeguards",
    "Alcohol, tobacco, medicines and sensitive goods stay off the screen, by their names and categories",
    el(
      "div.halves",
      el("div.stack", field("More restricted terms, one a line", terms), builtIn),
      el(
        "div.stack",
        list("exempt_items", "Items that are screened out by mistake", ITEMS),
        check("allow_restricted", "Offer restricted goods anyway"),
        check(
          "allow_unsold",
          "Offer items that have stopped selling, or that a store seems not to carry",
        ),
      ),
    ),
  );
}
