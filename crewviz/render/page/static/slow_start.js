// anywidget gives a widget two seconds to start. On a busy page that misses this, the widget is still drawn, but every
// message from the kernel is dropped from then on. This hands them to ipywidgets directly, and asks for what was lost.

function survivesSlowStart(model) {
  const mend = (whole) =>
    whole?._handle_comm_msg?.({ content: { data: { method: "none" } } })?.catch(() => {
      const ipywidget = Object.getPrototypeOf(Object.getPrototypeOf(whole));
      whole.comm?.on_msg(ipywidget._handle_comm_msg.bind(whole));
      whole.comm?.send({ method: "request_state" }, whole.callbacks());
    });
  // `model` is a facade. A change event is the one place where the whole model is handed out; the kernel ignores the key.
  model.on("change:_probe", mend);
  model.set("_probe", Math.random());
  model.off("change:_probe", mend);
}
