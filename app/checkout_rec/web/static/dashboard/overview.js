// What offers have sold and earned.

import { download, get, latestOnly } from "../shared/api.js";
import { button, el, show } from "../shared/dom.js";
import { count, decimal, moment, nameOf, percent, price, roundPercent } from "../shared/format.js";
import { columns, rateLine } from "./charts.js";
import { attempts, card, figure, simulatedNotice, switcher, table } from "./parts.js";

const PERIODS = [
  [1, "Hour"],
  [24, "Day"],
  [24 * 7, "Week"],
  [24 * 30, "Month"],
  [24 * 365, "Year"],
];
const BREAKDOWNS = {
  item: ["Item", (row) => nameOf(row) ?? "No longer known"],
  category: ["Category", (row) => row.category ?? "No category"],
  store: ["Store", (row) => row.store_id || "No store named"],
};

function overTime({ series }, hours) {
  const style = hours <= 24 ? { timeStyle: "short" } : { day: "numeric", month: "short" };
  const points = series.map((step) => ({
    ...step,
    value: step.take_rate,
    profit: Math.max(step.profit, 0),
    label: new Date(step.time).toLocaleString(undefined, style),
    title: [
      moment(step.time),
      `${count(step.taken)} of ${count(step.offers)} offers taken`,
      `Sales ${price(step.sales)}, profit ${price(step.profit)}`,
    ].join("\n"),
  }));
  const layers = [
    ["sales", "soft", "Sales"],
    ["profit", "strong", "Profit"],
  ];
  return [
    card(
      "From taken offers",
      "Some of this would have been bought anyway",
      columns("Sales and profit over time", points, layers, decimal),
    ),
    card(
      "Take rate",
      "The share of sales with an offer that held any item offered",
      rateLine("Take rate over time", points, roundPercent),
    ),
  ];
}

function figures({ receipts, offers, taken, take_rate, sales, profit, added_profit }) {
  return [
    el(
      "div.figures",
      figure("Sales from taken offers", price(sales), "Offered items that were then bought"),
      figure("Profit from taken offers", price(profit), "Some of it would have come anyway"),
      figure("Estimated added profit", price(added_profit), [
        "Beyond what would have been bought anyway. ",
        el("a", { href: "#experiments" }, "An experiment measures it."),
      ]),
    ),
    el(
      "div.figures",
      figure("Offers shown", count(offers), `Paid sales that asked: ${count(receipts)}`),
      figure("Offers taken", count(taken), "Sales that held any item offered"),
      figure("Take rate", percent(take_rate), "Taken, of those shown"),
    ),
  ];
}

function breakdown(activity, by) {
  const [heading, labelOf] = BREAKDOWNS[by];
  const rows = activity[`by_${by}`].map((row) => [
    labelOf(row),
    ...[row.offers, row.taken].map(count),
    percent(row.take_rate),
    ...[row.sales, row.profit, row.added_profit].map(price),
  ]);
  return rows.length
    ? table([heading, "Offers", "Taken", "Take rate", "Sales", "Profit", "Estimated added"], rows)
    : el("p.muted", "No paid sale has had an offer in this period.");
}

export function overview() {
  let [hours, by] = [24 * 7, "item"];
  let activity;
  const [summary, rows] = [el("div.stack"), el("div")];
  const [problem, attempt] = attempts();
  const load = latestOnly(() => get("v1/activity", { hours }));

  async function refresh() {
    activity = await load();
    show(
      summary,
      simulatedNotice(activity),
      figures(activity.totals),
      el("p.note", `Since ${moment(activity.since)}. ${activity.margins_summary}`),
      el("div.halves", overTime(activity, hours)),
    );
    show(rows, breakdown(activity, by));
  }
  const controls = switcher(PERIODS, hours, (chosen) => {
    hours = chosen;
    attempt(refresh);
  });
  const kinds = Object.entries(BREAKDOWNS).map(([kind, [heading]]) => [kind, heading]);
  const chooser = switcher(kinds, by, (chosen) => {
    by = chosen;
    if (activity) show(rows, breakdown(activity, by));
  });
  const save = () => attempt(() => download("v1/activity.csv", { hours, by }));
  const best = card(
    "Where the profit came from",
    "The best twenty. The CSV file has them all.",
    el("div.row.wraps", chooser, el("span.grows"), button("Download CSV", save)),
    rows,
  );
  return { controls, content: [problem, summary, best], refresh };
}
