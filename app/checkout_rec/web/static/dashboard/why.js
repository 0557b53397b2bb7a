// The offers for any customer and cart, with the evidence. Asking here counts as no offer.

import { latestOnly, post } from "../shared/api.js";
import { el, facts, show } from "../shared/dom.js";
import { count, decimal, label, nameOf, percent, price } from "../shared/format.js";
import { bars } from "./charts.js";
import { STRATEGIES, attempts, badge, empty, field, simulatedNotice } from "./parts.js";
import { ITEMS, itemName, listField } from "./pickers.js";

const OFFERS = 5;
const REASONS = {
  pinned: "A rule pins it.",
  due: "This customer is due to buy it again.",
  usual: "This customer has bought it before.",
  trending: "It is selling faster than usual.",
  popular: "It is among the best sellers.",
  suggested: "The model ranks it highly for this customer and cart.",
};
const SOURCES = {
  history: "Their own purchases",
  cart: "What is in the cart",
  taste: "Their taste",
  selling: "What is selling",
};
const days = (value) => (value == null ? "–" : `${decimal(value)} days`);

const BASES = {
  cost: "by its cost",
  category: "by its category",
  shop: "by the shop's margin",
  price: "its price; no costs are known",
  unit: "no prices are known",
};

const learned = ({ factor, offers, bought }) =>
  offers
    ? `${decimal(factor)}× (${count(bought)} bought in ${count(offers)} sales' screen time)`
    : "Nothing yet";

function earnings({ earnings: own }) {
  return [
    ["Margin", `${price(own.margin)}, ${BASES[own.margin_basis]}`],
    ["Chance that showing it adds a sale", percent(own.added_chance)],
    ["Chance that they add it anyway", percent(own.chance_anyway)],
    ["Learned about the item", learned(own.learned.item)],
    ["Learned about its category", learned(own.learned.category)],
  ];
}

function evidence(offer) {
  const source = ([name, value]) => ({
    label: SOURCES[name] ?? label(name),
    value,
    text: percent(value),
  });
  return el(
    "div.halves",
    el(
      "dl.evidence",
      facts([
        ...earnings(offer),
        ["Category", offer.category ?? "–"],
        ["Times this customer bought it", count(offer.times_bought)],
        ["Since they last did", days(offer.days_since_bought)],
        ["Their usual gap", days(offer.usual_gap_days)],
        ["On today's receipts", percent(offer.share_of_receipts_today)],
        ["On receipts usually", percent(offer.share_of_receipts_usually)],
      ]),
    ),
    offer.evidence &&
      el(
        "div.stack",
        el("p.note", "What made it a candidate"),
        bars(Object.entries(offer.evidence).map(source)),
      ),
  );
}

const labelled = (value, meaning) => el("p.score", el("b", value), el("span.note", meaning));

const explained = (offer, rank) =>
  el(
    "details.card",
    { open: rank === 0 },
    el(
      "summary.row",
      el("span.rank", rank + 1),
      el(
        "div.grows",
        el("h2", nameOf(offer), " ", el("span.note", price(offer.price))),
        el(
          "p.muted",
          offer.cart_item
            ? ["It goes with ", itemName(offer.cart_item), "."]
            : REASONS[offer.reason],
        ),
      ),
      offer.earnings.substitute && badge("Substitute", "warn"),
      badge(label(offer.reason), "good"),
      offer.earnings.added_profit != null &&
        labelled(price(1000 * offer.earnings.added_profit), "added in 1,000"),
      labelled(percent(offer.score), "likely next"),
    ),
    evidence(offer),
  );

export function why() {
  const [problem, attempt] = attempts();
  const answer = el("div.stack");
  const ask = { cart: [], n: OFFERS };
  const explain = latestOnly(() => post("v1/explain", ask));

  async function refresh() {
    const explanation = await explain();
    const { strategy, visits, items, ineligible_pins: unmet } = explanation;
    const history = visits
      ? `Known visits by this customer: ${count(visits)}.`
      : "There is no history to go on.";
    show(
      answer,
      simulatedNotice(explanation),
      items.length
        ? items.map(explained)
        : empty("No offer", "Nothing is eligible for this request."),
      unmet.map((item) =>
        el(
          "p.note",
          itemName(item),
          " is pinned, but is in the cart, out of stock, restricted, unsold or against another rule.",
        ),
      ),
      el("p.note", `Ranked by the ${strategy} strategy. ${history}`),
    );
  }
  function set(name, value) {
    ask[name] = value || null;
    attempt(refresh);
  }
  const text = (name, placeholder) =>
    el("input", {
      placeholder,
      autocomplete: "off",
      onchange: ({ target }) => set(name, target.value.trim()),
    });
  const question = el(
    "section.card.stack",
    field("Loyalty card", text("customer_id", "None")),
    field("Store", text("store_id", "None")),
    listField("Cart", ITEMS, [], (cart) => set("cart", cart)),
    field(
      "Strategy",
      el(
        "select",
        { onchange: ({ target }) => set("strategy", target.value) },
        el("option", { value: "" }, "The shop's default"),
        STRATEGIES.map((name) => el("option", name)),
      ),
    ),
    el(
      "label.check",
      el("input", { type: "checkbox", onchange: ({ target }) => set("only_new", target.checked) }),
      "Only items new to this customer",
    ),
  );
  return { content: [problem, el("div.beside", question, answer)], refresh };
}
