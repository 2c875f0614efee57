// Unpacks plotly.js as soon as it arrives, while the kernel is still making the first picture.

import { loadPlotly, unpackPlotly } from "./plotly_loading.js";

// A quick kernel's figures and prompt get to the screen first. With a slow one, plotly.js is running by then.
const HEAD_START_MS = 1000;

export default {
  /** @param {{ model: { get: (name: string) => BlobPart } }} widget */
  initialize({ model }) {
    const packed = () => model.get("packed");
    unpackPlotly(packed);
    setTimeout(() => loadPlotly(packed), HEAD_START_MS);
  },
};
