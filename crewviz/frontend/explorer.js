// The explorer: holds what the reader has chosen, and keeps the chart, the sentence and the panel in step with it.
// `host.ask(request)` gets what the page did not bring along; `host.report(state)` hears of each change.

const PRESENTED_SCALE = 1.35;
const LIVE_PACE = 0.4;

class Explorer {
  constructor(root, plotly, host) {
    Object.assign(this, { root, host });
    this.state = { step: null, task: null, call: "first", anchor: "", lens: "all", tab: "prompt", flagged: [] };
    Object.assign(this.state, { presenting: false, text: false, rate: null });
    this.chart = new Chart(root, plotly);
    this.panel = new Panel(root, this);
    this.player = new Player(root, () => this.step(1));
    this.stage = root.querySelector(".cv-stage");
    this.scrub = root.querySelector(".cv-scrub");
    this.edits = [];
    this.stacks = new Stacks(root.querySelector(".cv-stacks"), () => (this.stop(), this.fit()));
    this.assumptions = new Assumptions(root, (assume) => this.act({ assume }));
    this.listen();
  }

  part(name) {
    return this.root.querySelector(`[data-part="${name}"]`);
  }

  listen() {
    this.root.addEventListener("click", ({ target }) => this.press(target.closest("button")?.dataset ?? {}));
    this.root.addEventListener("keydown", (event) => this.key(event));
    this.leaving = new AbortController();
    const leftFullScreen = () => document.fullscreenElement || this.update({ presenting: false });
    document.addEventListener("fullscreenchange", leftFullScreen, { signal: this.leaving.signal });
    this.scrub.addEventListener("input", () => this.goTo(Number(this.scrub.value)));
    this.part("head").addEventListener("change", ({ target }) => target.matches(".cv-month *") && this.update({ rate: Number(target.value) }));
    claimKeys(this.root);
    this.chart.element.addEventListener("pointerdown", (event) => {
      const { step, anchor } = this.chart.hit(event);
      // The crew's own calls have a bar but no step. Every task's Calls panel lists them.
      if (event.button !== 0 || event.target.closest("button") || (step === null && anchor !== "calls")) return;
      this.select(step ?? 0, anchor);
      this.root.focus({ preventScroll: true });
    });
    this.resizes = new ResizeObserver(() => requestAnimationFrame(() => this.fit()));
    this.resizes.observe(this.stage);
  }

  /** Show a run, or a later moment of the same run. */
  load(page) {
    const previous = this.page;
    this.page = page;
    this.root.classList.toggle("cv-choosing", "choice" in page);
    this.part("choice").innerHTML = page.choice ?? "";
    if ("choice" in page) return;
    this.answers = new Answers(page, this.host);
    keepingFocus(this.root, () => (this.part("head").innerHTML = page.head));
    this.assumptions.showWaiting();
    this.part("notes").innerHTML = page.notes;
    this.scrub.max = page.steps;
    this.outlook = null;
    const changes = {};
    if (previous?.steps !== page.steps || page.running || previous.running) {
      Object.assign(changes, { step: null, task: page.openingTask, call: "first", anchor: "", flagged: [] });
      if (!page.running) this.stacks.opened = null;
    }
    if (![...page.tabs, "lens"].includes(this.state.tab)) changes.tab = "prompt";
    this.stop();
    this.update(changes, true);
    this.follow(page.running ? page.openingTask : null);
  }

  /** In a real run, play a task's motion when its first call goes out. */
  follow(task) {
    const hasBar = task !== null && this.chart.parts.some(({ cue }) => cue.step === task && cue.effect === "grow");
    if (hasBar && task !== this.followed) this.play(task, LIVE_PACE);
    this.followed = hasBar ? task : null;
  }

  update(changes, reloaded = false) {
    const before = this.state;
    const state = (this.state = { ...before, ...changes });
    if (!this.answers) return;
    if (state.presenting !== this.root.classList.contains("cv-presenting")) this.present(state.presenting);
    this.root.dataset.under = state.lens;
    this.root.classList.toggle("cv-with-text", state.text);
    if (state.tab !== "what-if") {
      this.outlook = null;
      this.panel.open(this.panelPath(), state.anchor);
    } else if (reloaded || before.tab !== "what-if" || before.task !== state.task) this.forecast(null, false);
    const resized = before.presenting !== state.presenting || before.text !== state.text;
    if (reloaded || resized || (before.tab === "what-if") !== (state.tab === "what-if")) this.fit();
    this.paint();
    this.host.report(state);
  }

  panelPath() {
    const { tab, task, call, lens } = this.state;
    if (tab === "findings" || tab === "inputs") return tab;
    if (tab === "lens") return task === null && !this.page.unused.includes(lens) ? null : `lens/${lens}/${task ?? 0}`;
    return task === null ? null : { prompt: `prompt/${task}/${call}`, calls: `calls/${task}` }[tab];
  }

  paint() {
    const { step, task, lens, tab, flagged, rate, presenting, text } = this.state;
    const { steps, story, stackStory, tabs, lenses, unused } = this.page;
    const all = (selector) => this.root.querySelectorAll(selector);
    this.scrub.value = step ?? steps;
    this.part("where").textContent = step === null ? "whole run" : `task ${step + 1} of ${steps}`;
    this.part("story").innerHTML = this.outlook?.sentence ?? (this.stacks.isTop(step) ? stackStory[step]?.[lens] : null) ?? story[lens][step ?? steps];
    this.root.querySelector(".cv-play").textContent = this.player.playing ? "Pause" : "Play";
    this.root.querySelector('[data-do="present"]').textContent = presenting ? "Exit" : "Present";
    for (const button of all("[data-lens]")) {
      button.ariaPressed = button.dataset.lens === lens;
      button.hidden = !lenses.includes(button.dataset.lens) && button.dataset.lens !== lens;
      button.classList.toggle("cv-unused", unused.includes(button.dataset.lens));
    }
    for (const button of all('[role="tab"]')) {
      const name = button.dataset.tab;
      button.ariaSelected = name === tab;
      button.hidden = name === "lens" ? lens === "all" : !tabs.includes(name);
      if (name === "lens") button.textContent = lens;
    }
    if (rate !== null) for (const figure of all("[data-rate]")) figure.hidden = Number(figure.dataset.rate) !== rate;
    if (!this.chart.scene) return;
    const panelShowsTask = !["findings", "inputs"].includes(tab) && (text || !presenting);
    const focus = this.stacks.shownAs(step ?? (panelShowsTask ? task : null));
    this.chart.show(this.stacks.shownAs(step), lens, focus);
    this.chart.ring(focus, flagged.map((node) => this.stacks.shownAs(node)));
  }

  /** The width and size that Python should lay the picture out for. */
  wanted() {
    const { presenting } = this.state;
    const room = this.stage.clientWidth / (presenting ? PRESENTED_SCALE * Math.max(1, innerHeight / 720) : 1);
    const width = this.page.widths.findLast((width) => width <= room) ?? this.page.widths[0];
    return { width, size: presenting ? "compact" : "full" };
  }

  /** Draw the best scene at hand now, and the exact one when it arrives: the kernel may be busy. */
  fit() {
    const { answers, stage, state, outlook } = this;
    if (!answers || !this.root.isConnected) return;
    if (this.root.matches("[popover]:not(:popover-open)")) this.root.showPopover();
    if (!stage.clientWidth) return;
    const { width, size } = this.wanted();
    const path = `scene/${width}/${size}`;
    const { opened } = this.stacks;
    const asked = opened === null ? path : `${path}/${opened}`;
    const scene = outlook?.scene ?? answers.peek(asked) ?? answers.nearestScene(width, size, opened);
    const scale = state.presenting ? Math.min(stage.clientHeight / scene.layout.height, stage.clientWidth / scene.width) : 1;
    this.chart.element.style.transform = scale === 1 ? "" : `scale(${scale})`;
    if (this.chart.draw(scene, Math.floor(stage.clientWidth / scale))) {
      keepingFocus(this.root, () => this.stacks.show(scene));
      this.paint();
    }
    if (outlook) {
      if (outlook.path !== path && !this.forecasting) this.forecast(null, false);
    } else if (!answers.known.has(asked) && this.host.live && answers.awaited !== asked) {
      answers.awaited = asked;
      answers.get(asked).then(() => this.fit());
    }
  }

  present(on) {
    this.root.classList.toggle("cv-presenting", on);
    // A popover lies above the whole page, even where full screen is refused.
    this.root.popover = on ? "manual" : null;
    if (!on && document.fullscreenElement === document.documentElement) document.exitFullscreen();
    if (this.root.isConnected) this.root.focus({ preventScroll: true });
  }

  togglePresenting() {
    this.update({ presenting: !this.state.presenting });
    if (this.state.presenting) document.documentElement.requestFullscreen?.().catch(() => {});
  }

  /** Go to a position on the slider, whose last one is the resting picture. */
  goTo(position, keepPlaying = false) {
    const step = position < this.page.steps ? position : null;
    if (keepPlaying && step !== null) this.player.cancel();
    else this.stop();
    const tab = this.state.tab === "what-if" ? "prompt" : this.state.tab;
    this.update({ step, task: step ?? this.state.task, call: "first", anchor: "", flagged: [], tab });
  }

  step(by) {
    const stops = this.stacks.stops(this.page.steps);
    this.goTo(stops.at((stops.indexOf(this.stacks.shownAs(this.state.step) ?? this.page.steps) + by) % stops.length), true);
    if (this.state.step !== null) this.play(this.state.step);
  }

  play(step, pace = 1) {
    const animate = (ms) => this.chart.animate(this.stacks.shownAs(step), this.state.lens, ms * pace);
    if (this.chart.scene) this.player.run(this.stacks.stops(this.page.steps).length - 1, animate);
  }

  togglePlay() {
    if (this.player.playing) this.player.pause();
    else if (!this.player.resume() || this.state.step === null) this.step(1);
    this.paint();
  }

  stop() {
    this.player.playing = false;
    this.player.cancel();
  }

  select(task, anchor = "") {
    this.stop();
    let { tab, lens } = this.state;
    if (tab === "what-if") return this.update({ task });
    if (anchor.startsWith("lens-")) [tab, lens] = ["lens", anchor.slice("lens-".length)];
    else if (anchor === "calls") tab = "calls";
    else if ((anchor && anchor !== "card") || tab === "findings" || tab === "inputs") tab = "prompt";
    const call = anchor.startsWith("call-") ? anchor.slice("call-".length) : "first";
    this.update({ step: task, task, call, anchor: call === "first" ? anchor : "tool_result", tab, lens, flagged: [] });
  }

  setLens(lens) {
    let { tab, task, step } = this.state;
    const users = this.page.lensTasks[lens] ?? [];
    if (step === null && users.length && !users.includes(task)) task = users[0];
    if (lens === "all" ? tab === "lens" : tab !== "what-if") tab = lens === "all" ? "prompt" : "lens";
    if (this.player.playing) this.player.cancel();
    else this.stop();
    this.update({ lens, tab, task, call: "first" });
    if (step !== null) this.play(step);
  }

  setTab(tab) {
    if (tab !== "what-if") return this.update({ tab, flagged: [], anchor: "" });
    this.stop();
    this.update({ tab, step: null, flagged: [], task: this.state.task ?? this.page.steps - 1 });
  }

  flag({ task, related }) {
    this.stop();
    this.update({ step: task, task: task ?? this.state.task, call: "first", flagged: task === null ? related : [task, ...related] });
  }

  /** Send edits one at a time. Of a drag's positions, only the latest is worth sending. */
  async forecast(edit, dragging) {
    if (dragging && this.edits.at(-1)?.dragging) this.edits.pop();
    this.edits.push({ edit, dragging, task: this.state.task ?? 0 });
    if (this.forecasting) return;
    this.forecasting = true;
    try {
      for (let next; (next = this.edits.shift()); ) {
        const { width, size } = this.wanted();
        const outlook = await this.host.ask({ what_if: { task: next.task, edit: next.edit, width, compact: size === "compact" } });
        if (this.state.tab !== "what-if") continue;
        this.outlook = { ...outlook, path: `scene/${width}/${size}` };
        this.panel.showForecast(outlook.panel, next.dragging);
        this.fit();
      }
    } finally {
      this.forecasting = false;
    }
  }

  /** Ask the kernel for something slow, such as another rehearsal. Its result arrives as a new page. */
  async act(request) {
    this.root.ariaBusy = true;
    await this.host.ask(request).finally(() => (this.root.ariaBusy = false));
  }

  complain(message) {
    this.root.querySelector(".cv-complaint")?.remove();
    const note = Object.assign(document.createElement("p"), { className: "cv-failure cv-complaint", role: "alert", textContent: message });
    this.part("choice" in this.page ? "choice" : "head").append(note);
  }

  press({ do: action, lens, tab, choose }) {
    if (lens) this.setLens(lens);
    else if (tab) this.setTab(tab);
    else if (choose) this.act({ choose: Number(choose) });
    else if (action === "back") this.step(-1);
    else if (action === "next") this.step(1);
    else if (action === "play") this.togglePlay();
    else if (action === "present") this.togglePresenting();
    else if (action === "text") this.update({ text: !this.state.text });
    else if (action === "first") this.goTo(0);
    else if (action === "rest") this.goTo(this.page.steps);
    else if (action === "leave") this.update({ presenting: false });
  }

  key(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !this.answers || "choice" in this.page) return;
    if (target.matches("input:not(.cv-scrub), textarea, select") && key !== "Escape") return;
    if (key === " " && target.matches("button, summary")) return;
    const action = {
      ...{ ArrowRight: "next", PageDown: "next", ArrowLeft: "back", PageUp: "back", Home: "first", End: "rest" },
      ...{ " ": "play", p: "present", t: "text", Escape: "leave" },
    }[key];
    const lens = /^\d$/.test(key) ? this.page.lenses[key - 1] : undefined;
    if (!action && !lens) return;
    event.preventDefault();
    event.stopPropagation();
    this.press({ do: action, lens });
  }

  destroy() {
    this.stop();
    this.resizes.disconnect();
    this.leaving.abort();
    this.chart.destroy();
  }
}
