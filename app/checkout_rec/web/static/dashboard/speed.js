// How quickly tills are answered.

import { get } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { count, decimal, moment } from "../shared/format.js";
import { columns } from "./charts.js";
import { card, figure, table } from "./parts.js";

const ROUTES = { recommendations: "Offers", checkouts: "Checkouts" };
const milliseconds = (value) => (value == null ? "–" : `${decimal(value)} ms`);

function cards({ routes, degraded, since }) {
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

export function speed() {
  const sections = el("div.stack");
  async function refresh() {
    const latency = await get("v1/latency");
    const { p50_ms, p99_ms } = latency.routes.recommendations;
    show(
      sections,
      el(
        "div.figures",
        figure("Median latency", milliseconds(p50_ms), "Half of all offers are quicker"),
        figure("99th percentile", milliseconds(p99_ms), "One offer in a hundred is slower"),
      ),
      el("div.halves", cards(latency)),
    );
  }
  return { content: sections, refresh };
}
