// The chain's sliders. The kernel does the sums; this draws what it sends back.

async function render({ model, el, host }) {
  const plotly = await plotlyFor(model, host);
  el.innerHTML = model.get("_shell");
  holdKeyboard(el.querySelector(".cvr"));
  const plot = el.querySelector(".cvr-plot");

  for (const slider of el.querySelectorAll("input[type=range]")) {
    const show = () => {
      const value = model.get(slider.name);
      slider.max = Math.max(Number(slider.max), value);
      slider.value = value;
      slider.parentElement.querySelector("b").textContent = value.toLocaleString("en");
    };
    slider.addEventListener("input", () => {
      model.set(slider.name, slider.valueAsNumber);
      model.save_changes();
    });
    model.on(`change:${slider.name}`, show);
    show();
  }

  const draw = () => {
    const { figure, config, table } = structuredClone(model.get("_view"));
    el.querySelector(".cvr-table").innerHTML = table;
    if (plot.clientWidth) plotly.react(plot, figure.data, { ...figure.layout, width: plot.clientWidth }, config);
  };
  const resizing = new ResizeObserver(draw);
  resizing.observe(plot);
  model.on("change:_view", draw);
  return () => {
    resizing.disconnect();
    plotly.purge(plot);
  };
}

export default { initialize: ({ model }) => survivesSlowStart(model), render };
