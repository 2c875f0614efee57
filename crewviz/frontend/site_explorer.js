// Starts an explorer on the site, where every answer is already in the page.
/// <reference path="./site_explorer.d.ts" />

export const startPlotly = loadPlotly;

/**
 * @param {HTMLElement} mount
 * @param {unknown} plotly
 * @param {{ _shell: string, page: unknown, lens: string, step: number | null }} state
 */
export function startExplorer(mount, plotly, { _shell, page, lens, step }) {
  mount.innerHTML = _shell;
  const ask = () => Promise.reject(new Error("This needs Python."));
  const explorer = new Explorer(mount.querySelector(".cv"), plotly, { live: false, report() {}, ask });
  explorer.load(page);
  if (lens !== "all") explorer.setLens(lens);
  if (step !== null) explorer.goTo(step);
  return explorer;
}
