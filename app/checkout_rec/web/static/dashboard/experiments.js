// Experiments: start, stop, and what each arm sold.

import { get, latestOnly, post } from "../shared/api.js";
import { button, el, show } from "../shared/dom.js";
import {
  change,
  count,
  gain,
  label,
  moment,
  percent,
  price,
  roundPercent,
} from "../shared/format.js";
import { intervals } from "./charts.js";
import { attempts, badge, card, field, simulatedNotice, table } from "./parts.js";

const TONES = {
  "sells more": "good",
  "sells less": "bad",
  "split is off": "bad",
  "too early to tell": "warn",
};
const ADJUSTED = "Whole receipts, adjusted for each customer's earlier spending.";
// A title, a note, how an arm's interval is found, and its format.
const MEASURES = [
  [
    "Added profit per 1,000 sales",
    "In the categories of the items offered. It misses a swap for another category, and a purchase brought forward.",
    (arm) => arm.added_profit,
    gain,
  ],
  ["Profit a sale", ADJUSTED, (arm) => arm.lift?.profit_per_receipt?.relative, change],
  ["Revenue a sale", ADJUSTED, (arm) => arm.lift?.revenue_per_receipt?.relative, change],
  [
    "Sales that held an item offered",
    "In percentage points.",
    (arm) => arm.lift?.success_rate?.difference,
    change,
  ],
];
const ARMS = [
  ["earn", "What earns most", 50],
  ["blend", "What is likeliest", 0],
  ["popular", "Best sellers", 0],
  ["none", "No offer", 50],
];

function lifts({ arms, baseline, confidence }, [title, note, intervalOf, format]) {
  const rows = Object.entries(arms)
    .map(([name, arm]) => ({ label: name, ...intervalOf(arm) }))
    .filter(({ estimate }) => estimate != null);
  const against = `Against “${baseline}”, with a ${roundPercent(confidence)} interval that allows for daily checks.`;
  return rows.length > 0 && card(title, `${note} ${against}`, intervals(rows, format));
}

function results(report, stop) {
  const rows = Object.entries(report.arms).map(([name, arm]) => [
    el("b", name),
    badge(label(arm.verdict), TONES[arm.verdict]),
    roundPercent(arm.percent / 100),
    count(arm.receipts),
    count(arm.taken),
    arm.bought_anyway_rate == null
      ? percent(arm.success_rate)
      : `${percent(arm.bought_anyway_rate)} anyway`,
    price(arm.revenue_per_receipt) || "–",
    price(arm.profit_per_receipt) || "–",
  ]);
  const period = report.running
    ? `Running since ${moment(report.started)}`
    : `${moment(report.started)} to ${moment(report.stopped)}`;
  return [
    simulatedNotice(report),
    card(
      report.name,
      period,
      el(
        report.split.ok ? "div.notice.plain.row" : "div.notice.bad.row",
        el("p.grows", report.summary),
        report.running && button("Stop", stop),
      ),
      table(
        [
          "Arm",
          "Verdict",
          "Share",
          "Sales",
          "Taken",
          "Take rate",
          "Revenue a sale",
          "Profit a sale",
        ],
        rows,
        2,
      ),
      el("p.note", report.margins_summary),
    ),
    MEASURES.map((measure) => lifts(report, measure)),
  ];
}

function startForm(start) {
  const name = el("input", { required: true, placeholder: "spring-offers" });
  const shares = ARMS.map(([, , value]) =>
    el("input", { type: "number", min: 0, max: 100, value }),
  );
  function onsubmit(event) {
    event.preventDefault();
    const arms = ARMS.map(([arm], at) => [arm, Number(shares[at].value)]).filter(
      ([, share]) => share,
    );
    start({ name: name.value, arms: Object.fromEntries(arms) });
  }
  return card(
    "Start an experiment",
    "Only a group that gets no offer can show whether offers add sales. The percentages add up to 100.",
    el(
      "form.stack",
      { onsubmit },
      el(
        "div.fields",
        field("Name", name),
        ARMS.map(([, title], at) => field(title, shares[at])),
      ),
      el("div", el("button.primary", "Start")),
    ),
  );
}

export function experiments() {
  const [problem, attempt] = attempts();
  const reported = el("div.stack");
  const picker = el("select", {
    "aria-label": "Experiment",
    hidden: true,
    onchange: () => attempt(report),
  });
  const loadReport = latestOnly((name) => get("v1/experiments/report", { name }));
  const form = startForm((body) =>
    attempt(async () => refresh((await post("v1/experiments", body)).name)),
  );

  async function report() {
    const name = picker.value;
    const stop = () =>
      confirm("Stop the experiment? It cannot be resumed.") &&
      attempt(() => post("v1/experiments/stop", { name }).then(() => refresh()));
    show(reported, results(await loadReport(name), stop));
  }

  async function refresh(chosen = picker.value) {
    const { experiments: all } = await get("v1/experiments");
    show(
      picker,
      all.map(({ name }) => el("option", { value: name, selected: name === chosen }, name)),
    );
    picker.hidden = all.length < 2;
    form.hidden = all.some(({ running }) => running);
    if (all.length) await report();
  }
  return { controls: picker, content: [problem, reported, form], refresh };
}
