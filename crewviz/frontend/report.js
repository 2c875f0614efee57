// Starts the explorer in a report, where every answer is already in the file.

const embedded = (id) => document.getElementById(id).textContent;
const plotly = await loadPlotly(() => Uint8Array.from(atob(embedded("plotly")), (byte) => byte.charCodeAt(0)));
const host = { live: false, report() {}, ask: ({ path }) => Promise.reject(new Error(`The report has no ${path}.`)) };
const explorer = new Explorer(document.querySelector(".cv"), plotly, host);
explorer.load(JSON.parse(embedded("page")));
explorer.setLens(explorer.page.openingLens);
explorer.root.focus({ preventScroll: true });
