// The live model, its backtest, and the way back to the one before.

import { get, post } from "../shared/api.js";
import { button, el, show } from "../shared/dom.js";
import { count, moment, percent } from "../shared/format.js";
import { bars } from "./charts.js";
import { attempts, badge, card, empty, figure, table } from "./parts.js";

const MEASURES = {
  "hit@1": ["First offer was right", "How often the top offer was the hidden item (hit@1)"],
  "hit@10": ["Right within ten", "How often one of the top ten was (hit@10)"],
};

export const liveModel = ({ current, versions }) =>
  versions.find(({ version }) => version === current);

export const noModel = () =>
  empty(
    "No model yet",
    "Offers are whatever is selling. Import receipts and run checkout-rec train.",
  );

function backtest({ validation }) {
  const strategies = Object.entries(validation ?? {});
  if (!strategies.length)
    return empty("No backtest", "There were too few receipts to hold some back.");
  strategies.sort(([, a], [, b]) => b["hit@1"] - a["hit@1"]);
  const chart = ([measure, [title, note]]) => {
    const rows = strategies.map(([label, { [measure]: value, intervals }]) => ({
      label,
      value,
      text: [percent(value), " ", el("span.note", intervals?.[measure]?.map(percent).join(" to "))],
    }));
    return card(title, note, bars(rows));
  };
  return [
    el(
      "p.muted",
      "The backtest hides one item of each of the latest receipts. “earn” gives up hits for profit, so it is expected to be behind “blend”.",
    ),
    el("div.halves", Object.entries(MEASURES).map(chart)),
  ];
}

function history({ current, versions }) {
  const rows = versions.map(({ version, trained_at, receipts, validation }) => [
    [version, " ", version === current && badge("Live", "good")],
    moment(trained_at),
    count(receipts),
    percent(validation?.blend?.["hit@1"]),
  ]);
  return card(
    "Versions",
    "Each was validated on its own latest receipts, so their hit rates do not compare.",
    table(["Version", "Trained", "Receipts", "Hit@1"], rows, 2),
  );
}

export function model() {
  const sections = el("div.stack");
  const [problem, attempt] = attempts();
  const act = (action) => attempt(async () => draw(await post(`v1/models/${action}`)));
  const rollBack = button("Roll back", () => {
    if (confirm("Serve the previous model on every till, until you release it?")) act("rollback");
  });

  function draw(models) {
    const live = liveModel(models);
    rollBack.disabled = !live || live === models.versions.at(-1);
    if (!live) return show(sections, noModel());
    show(
      sections,
      models.serving !== models.current &&
        el(
          "p.notice.warn",
          `${models.current} is not loaded yet, so tills get ${models.serving ?? "best sellers"}. If this lasts, see the service's log.`,
        ),
      models.held &&
        el(
          "div.notice.warn.row",
          el("p.grows", "This version is held: newly trained models do not go live."),
          button("Release", () => act("release")),
        ),
      el(
        "div.figures",
        figure("Receipts", count(live.receipts), `Trained ${moment(live.trained_at)}`),
        figure("Items", count(live.items), "New ones need no retraining"),
        figure("Customers", count(live.customers), "With a loyalty card"),
      ),
      backtest(live),
      history(models),
    );
  }
  const refresh = async () => draw(await get("v1/models"));
  return { controls: rollBack, content: [problem, sections], refresh };
}
