// The chain's view with no kernel. Python worked out every wiring at the least sizes, and with one more token of each
// size; this scales those figures to the sliders, and writes them into the figure and the table that Python made.

/**
 * @typedef {Record<"perTask" | "totals" | "costs", number[]>} Series
 * @typedef {{ figure: { data: { y: number[] }[] }, table: string }} View
 * @typedef {object} Sums
 * @property {Record<string, number>} least
 * @property {number} daysPerMonth
 * @property {View[]} byLength
 * @property {Record<string, Series[]>[]} bySummary
 */

/**
 * @param {Sums} sums
 * @param {Record<string, number>} settings
 * @returns {View}
 */
export function chainView({ least, daysPerMonth, byLength, bySummary }, settings) {
  const { tasks, runs_per_day: runsPerDay } = settings;
  const samples = bySummary[settings.summary_after - 1];
  const view = structuredClone(byLength[tasks - 1]);
  const table = Object.assign(document.createElement("div"), { innerHTML: view.table });
  for (const [wiring, row] of table.querySelectorAll("tbody tr").entries()) {
    /** @param {keyof Series} name */
    const scaled = (name) =>
      samples.least[wiring][name].slice(0, tasks).map((start, at) => {
        const added = (/** @type {string} */ size) =>
          (samples[size][wiring][name][at] - start) * (settings[size] - least[size]);
        return Object.keys(least).reduce((sum, size) => sum + added(size), start);
      });
    const [perTask, totals] = [scaled("perTask"), scaled("totals")];
    view.figure.data[2 * wiring].y = perTask;
    view.figure.data[2 * wiring + 1].y = totals;
    // The first task is passed nothing, which is the naive estimate's rule for them all.
    const [input, naive] = [totals[tasks - 1], perTask[0] * tasks];
    const cost = Math.max(0, scaled("costs")[tasks - 1]);
    const texts = [number(input), naive ? times(input / naive) : "", dollars(cost)];
    for (const [column, text] of [...texts, dollars(cost * runsPerDay * daysPerMonth)].entries()) {
      row.children[column + 1].textContent = text;
    }
  }
  const terms = table.querySelector(".cvr-notes p");
  terms?.replaceChildren((terms.textContent ?? "").replace(/^0/, number(runsPerDay)));
  return { ...view, table: table.innerHTML };
}

// These write numbers as Python's `times` and `dollars` do. A browser test holds them to that.

/** Python rounds a float's exact value, where `Intl` would round its shortest spelling. */
function number(/** @type {number} */ value, most = 0, least = 0) {
  const digits = { minimumFractionDigits: least, maximumFractionDigits: most };
  const exact = /** @type {`${number}`} */ (value.toFixed(100));
  return new Intl.NumberFormat("en", { ...digits, roundingMode: "halfEven" }).format(exact);
}

/** @param {number} ratio */
const times = (ratio) => `${number(ratio, ratio < 10 ? 2 : 1)}×`;

/** @param {number} sum */
function dollars(sum) {
  const amount = Number(sum.toFixed(10));
  if (amount > 0 && amount < 0.00005) return "<$0.0001";
  const places = amount >= 100 || amount === 0 ? 0 : amount >= 1 ? 2 : amount >= 0.01 ? 3 : 4;
  return `$${number(amount, places, places)}`;
}
