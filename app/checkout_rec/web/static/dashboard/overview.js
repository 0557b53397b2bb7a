// Offers, take rate and latency.

import { get, latestOnly } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { count, decimal, moment, percent, roundPercent } from "../shared/format.js";
import { columns, rateLine } from "./charts.js";
import { attempts, card, figure, switcher, table } from "./parts.js";

const PERIODS = [
  [1, "Hour"],
  [24, "Day"],
  [24 * 7, "Week"],
  [24 * 30, "Month"],
  [24 * 365, "Year"],
];
const ROUTES = { recommendations: "Offers", checkouts: "Checkouts" };
const milliseconds = (value) => (value == null ? "–" : `${decimal(value)} ms`);

function overTime({ series }, hours) {
  const style = hours <= 24 ? { timeStyle: "short" } : { day: "numeric", month: "short" };
  const points = series.map((step) => ({
    ...step,
    value: step.take_rate,
    label: new Date(step.time).toLocaleString(undefined, style),
    title: `${moment(step.time)}\n${count(step.taken)} of ${count(step.offers)} offers taken`,
  }));
  const layers = [
    ["offers", "soft", "Shown"],
    ["taken", "strong", "Taken"],
  ];
  return [
    card(
      "Offers",
      "Paid sales that were shown an offer",
      columns("Offers over time", points, layers, count),
    ),
    card(
      "Take rate",
      "The share of them that held the last item offered",
      rateLine("Take rate over time", points, roundPercent),
    ),
  ];
}

function speed({ routes, degraded, since }) {
  const { buckets } = routes.recommendations;
  const points = buckets.map(([most, requests], index) => {
    const label = most === null ? `> ${decimal(buckets[index - 1][0])}` : `≤ ${decimal(most)}`;
    return { requests, label, title: `${label} ms\n${count(requests)} requests` };
  });
  const rows = Object.entries(ROUTES).map(([route, name]) => {
    const { requests, p50_ms, p99_ms } = routes[route];
    return [name, count(requests), milliseconds(p50_ms), milliseconds(p99_ms)];
  });
  return [
    card(
      "Time to answer",
      "Requests for an offer, by milliseconds inside the service",
      columns("Latency", points, [["requests", "strong"]], count),
    ),
    card(
      "Latency",
      `On this machine, since ${moment(since)}`,
      table(["Call", "Requests", "Median", "99th percentile"], rows),
      degraded > 0
        ? el(
            "p.notice.warn",
            `Offers made without the customer's history, as the database was slow: ${count(degraded)}`,
          )
        : el("p.notice", "No offer has gone without its customer's history."),
    ),
  ];
}

export function overview() {
  let hours = 24;
  const sections = el("div.stack");
  const [problem, attempt] = attempts();
  const load = latestOnly(() => Promise.all([get("v1/activity", { hours }), get("v1/latency")]));

  async function refresh() {
    const [activity, latency] = await load();
    const { receipts, offers, taken, taken_any, take_rate } = activity.totals;
    const { p50_ms, p99_ms } = latency.routes.recommendations;
    show(
      sections,
      el(
        "div.figures",
        figure("Offers shown", count(offers), `Paid sales that asked: ${count(receipts)}`),
        figure("Offers taken", count(taken), `Counting earlier offers too: ${count(taken_any)}`),
        figure("Take rate", percent(take_rate), "By each sale's last offer"),
        figure("Median latency", milliseconds(p50_ms), `99th percentile: ${milliseconds(p99_ms)}`),
      ),
      el("div.halves", overTime(activity, hours), speed(latency)),
    );
  }
  const controls = switcher(PERIODS, hours, (chosen) => {
    hours = chosen;
    attempt(refresh);
  });
  return { controls, content: [problem, sections], refresh };
}
