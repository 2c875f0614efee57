// The chain's sliders. The kernel does the sums; this draws what it sends back.

const USUAL_TYPE = 13;

async function render({ model, el, host }) {
  const plotly = await plotlyFor(model, host);
  el.innerHTML = model.get("_shell");
  const [root, plot, button] = [".cvr", ".cvr-plot", "button"].map((selector) => el.querySelector(selector));
  const setPresenting = (on) => {
    model.set("presenting", on);
    model.save_changes();
    presenting.askForFullScreen();
  };
  const presenting = new Presenting(root, () => setPresenting(false));
  holdKeyboard(root);
  button.addEventListener("click", () => setPresenting(!presenting.isOn));
  root.addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
    if (key === "p" && !(ctrlKey || metaKey || altKey)) setPresenting(!presenting.isOn);
  });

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
    presenting.show(Boolean(model.get("presenting")));
    button.textContent = presenting.isOn ? "Exit" : "Present";
    el.querySelector(".cvr-table").innerHTML = table;
    if (!plot.clientWidth) return;
    // The figure is drawn small and enlarged, so that its lines and labels grow with the type around it.
    const scale = presenting.isOn ? parseFloat(getComputedStyle(root).fontSize) / USUAL_TYPE : 1;
    const size = { width: Math.floor(plot.clientWidth / scale), height: Math.floor(plot.clientHeight / scale) };
    Object.assign(plot.firstElementChild.style, { width: `${size.width}px`, transform: `scale(${scale})` });
    plotly.react(plot.firstElementChild, figure.data, { ...figure.layout, ...size }, config);
  };
  const resizing = new ResizeObserver(draw);
  resizing.observe(plot);
  model.on("change:_view", draw);
  model.on("change:presenting", draw);
  return () => {
    resizing.disconnect();
    presenting.destroy();
    plotly.purge(plot.firstElementChild);
  };
}

export default { initialize: ({ model }) => survivesSlowStart(model), render };
