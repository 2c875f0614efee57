// Starts an explorer on the site, where every answer is already in the page.
/// <reference path="./site_explorer.d.ts" />

import { loadPlotly } from "./plotly_loading.js";

export const startPlotly = loadPlotly;

/**
 * @param {HTMLElement} mount
 * @param {Promise<unknown>} plotly
 * @param {{ _shell: string, page: unknown, lens: string, step: number | null, follow: string }} state
 */
export async function startExplorer(mount, plotly, { _shell, page, lens, step, follow }) {
  mount.innerHTML = _shell;
  const ask = () => Promise.reject(new Error("This needs Python."));
  const explorer = new Explorer(mount.querySelector(".cv"), plotly, { live: false, report() {}, ask });
  explorer.load(page);
  if (follow) await explorer.setFollow(follow, true);
  if (lens !== "all") explorer.setLens(lens);
  if (step !== null) explorer.goTo(step);
  await plotly;
  return explorer;
}
