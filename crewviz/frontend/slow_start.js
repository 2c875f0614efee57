// anywidget and ipywidgets each give a widget two seconds to start. This mends what a busy page breaks by missing them.

const LOOKS_AFTER_MS = [500, 2500, 8000, 20000];

function survivesSlowStart(model) {
  const mend = (whole) => {
    if (!whole) return;
    keepHearingTheKernel(whole);
    for (const delay of LOOKS_AFTER_MS) setTimeout(() => showIfGivenUpOn(whole), delay);
  };

  // `model` is a facade. A change event is the one place where the whole model is handed out; the kernel ignores the key.
  model.on("change:_probe", mend);
  model.set("_probe", Math.random());
  model.off("change:_probe", mend);
}

/** anywidget draws a late widget, but drops its messages. This hands them to ipywidgets, and asks for what was lost. */
function keepHearingTheKernel(whole) {
  whole._handle_comm_msg?.({ content: { data: { method: "none" } } })?.catch(() => {
    const ipywidget = Object.getPrototypeOf(Object.getPrototypeOf(whole));
    whole.comm?.on_msg(ipywidget._handle_comm_msg.bind(whole));
    whole.comm?.send({ method: "request_state" }, whole.callbacks());
  });
}

/** After a reload, an output whose model arrives just at the deadline says "model not found" and never looks again. */
function showIfGivenUpOn(whole) {
  const gaveUp = (node) => !node.childElementCount && node.textContent.includes("model not found");
  if (Object.keys(whole.views ?? {}).length || ![...document.querySelectorAll(".jupyter-widgets")].some(gaveUp)) return;
  for (const { outputs } of whole.widget_manager?.context?.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const output = outputs.get(index);
      if (output.data["application/vnd.jupyter.widget-view+json"]?.model_id === whole.model_id) output.setData({});
    }
  }
}
