// Starts unpacking plotly.js as soon as it arrives, while the kernel is still making the first picture.

export default { initialize: ({ model }) => void loadPlotly(() => model.get("packed")) };
