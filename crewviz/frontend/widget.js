// Starts the explorer in a notebook, where the kernel answers what the page did not bring along.

const TRAITS = { lens: "lens", step: "step", follow: "follow", presenting: "presenting", rate: "runs_per_day" };

function render({ model, el, host: notebook }) {
  el.innerHTML = model.get("_shell");
  const waiting = new Map();
  let reporting = true;
  const host = {
    live: true,
    ask(request) {
      // Several views, in several tabs, may share the model and hear each other's answers.
      const id = Math.random().toString(36);
      const answer = new Promise((resolve, reject) => {
        waiting.set(id, { resolve, reject });
        try {
          model.send({ id, ...request });
        } catch {
          reject(new Error("The kernel has stopped or was restarted, so only what is already here can be shown. Run the cells again."));
        }
      });
      return explorer.notices.watch(answer);
    },
    report(state) {
      if (!reporting) return;
      const stale = Object.entries(TRAITS).filter(([key, trait]) => model.get(trait) !== state[key]);
      quietly(() => stale.forEach(([key, trait]) => model.set(trait, state[key])));
      if (stale.length) model.save_changes();
    },
  };
  const quietly = (work) => {
    reporting = false;
    try {
      work();
    } finally {
      reporting = true;
    }
  };
  const explorer = new Explorer(el.querySelector(".cv"), plotlyFor(model, notebook), host);
  const adoptTraits = () =>
    quietly(() => {
      if (!explorer.answers) return;
      const [step, lens, follow] = [model.get("step"), model.get("lens"), model.get("follow")];
      if (follow !== explorer.state.follow) explorer.setFollow(follow, true);
      if (step !== explorer.state.step) explorer.goTo(step ?? explorer.page.steps);
      if (lens !== explorer.state.lens) explorer.setLens(lens);
      explorer.update({ presenting: model.get("presenting"), rate: model.get("runs_per_day") });
    });
  const load = () => {
    // A widget that started late has missed its first page, and has asked for it again.
    if (model.get("_page") === "{}") return;
    quietly(() => explorer.load(JSON.parse(model.get("_page"))));
    adoptTraits();
  };
  model.on("msg:custom", ({ id, answer, error }) => {
    const request = waiting.get(id);
    if (!waiting.delete(id)) return;
    if (error === undefined) return request.resolve(answer);
    request.reject(new Error(error));
  });
  const showStrip = () => explorer.strip.show(JSON.parse(model.get("_strip")));
  model.on("change:_strip", showStrip);
  showStrip();
  model.on("change:_page", load);
  for (const trait of Object.values(TRAITS)) model.on(`change:${trait}`, () => reporting && adoptTraits());
  load();
  return () => explorer.destroy();
}

export default { initialize: ({ model }) => survivesSlowStart(model), render };
