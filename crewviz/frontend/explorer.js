// The explorer: holds what the reader has chosen, and keeps the chart, the sentence and the panel in step with it.
// `host.ask(request)` gets what the page did not bring along; `host.report(state)` hears of each change.

const PRESENTED_SCALE = 1.35;
const PHONE_SIDE = 560;
const TAP_SLIP = 10;
const LIVE_PACE = 0.4;

class Explorer {
  constructor(root, plotly, host) {
    Object.assign(this, { root, host });
    this.state = { step: null, task: null, call: "first", anchor: "", lens: "all", tab: "prompt", flagged: [] };
    Object.assign(this.state, { presenting: false, text: false, rate: null, follow: "" });
    this.chart = new Chart(root);
    this.notices = new Notices(this.part("notices"));
    this.following = new Following(root, (text, typed) => this.setFollow(text, typed));
    this.panel = new Panel(root, this);
    this.player = new Player(root, () => this.step(1));
    this.stage = root.querySelector(".cv-stage");
    this.scrub = root.querySelector(".cv-scrub");
    this.edits = [];
    this.stacks = new Stacks(root.querySelector(".cv-stacks"), () => (this.stop(), this.fit()));
    this.assumptions = new Assumptions(root, (assume) => this.act({ assume }));
    this.strip = new Strip(this.part("strip"), (run) => this.openRun(run), () => this.act({ refresh: true }));
    this.listen();
    // The figures, the sentence and the prompt do not wait for plotly.js.
    Promise.resolve(plotly).then((library) => ((this.chart.plotly = library), this.fit()));
  }

  part(name) {
    return this.root.querySelector(`[data-part="${name}"]`);
  }

  listen() {
    this.root.addEventListener("click", ({ target }) => this.press(target.closest("button")?.dataset ?? {}));
    this.root.addEventListener("keydown", (event) => this.key(event));
    this.presenting = new Presenting(this.root, () => this.update({ presenting: false }));
    this.scrub.addEventListener("input", () => this.goTo(Number(this.scrub.value)));
    this.part("head").addEventListener("change", ({ target }) => target.matches(".cv-month *") && this.update({ rate: Number(target.value) }));
    holdKeyboard(this.root);
    const pick = (event) => {
      const { step, anchor } = this.chart.hit(event);
      // The crew's own calls have a bar but no step. Every task's Calls panel lists them.
      if (event.button !== 0 || event.target.closest("button") || (step === null && anchor !== "calls")) return;
      this.select(step ?? 0, anchor);
      this.root.focus({ preventScroll: true });
    };
    // A finger that comes down may be about to scroll, so it picks only if it lifts in the same place.
    let touch = null;
    this.chart.element.addEventListener("pointerdown", (event) => (event.pointerType === "mouse" ? pick(event) : (touch = event)));
    this.chart.element.addEventListener("pointerup", (event) => {
      if (touch?.pointerId === event.pointerId && Math.hypot(event.x - touch.x, event.y - touch.y) < TAP_SLIP) pick(touch);
      touch = null;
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
    this.packedRuns ??= page.packedRuns;
    if (page.strip) this.strip.show(page.strip);
    this.strip.mark(page.run);
    this.answers = new Answers(page, this.host);
    this.part("head").innerHTML = page.head;
    this.root.querySelector(".cv-follow").hidden = !page.canFollow;
    this.assumptions.showWaiting();
    this.part("notes").innerHTML = page.notes;
    this.scrub.max = page.steps;
    this.outlook = null;
    const changes = {};
    const isReadingOne = previous?.running && !("choice" in previous) && this.state.step !== null && this.state.step < page.steps;
    if (!isReadingOne && (previous?.steps !== page.steps || page.running || previous.running)) {
      Object.assign(changes, { step: null, task: page.openingTask, call: "first", anchor: "", flagged: [] });
      if (!page.running) this.stacks.opened = null;
    }
    if (previous && previous.run !== page.run) Object.assign(changes, { step: null, task: page.openingTask, call: "first", anchor: "", flagged: [] });
    if (previous?.run !== page.run && page.openingCall) Object.assign(changes, { call: page.openingCall, anchor: "tool_result", tab: "prompt" });
    if (![...page.tabs, "lens", "trail"].includes(this.state.tab)) changes.tab = "prompt";
    this.stop();
    this.update(changes, true);
    this.follow(page.running && !isReadingOne ? page.openingTask : null);
    if (this.state.follow) this.setFollow(this.state.follow, false);
  }

  async openRun(run) {
    if (run === this.page.run) return;
    if (!this.packedRuns) return this.act({ run });
    const packed = this.packedRuns[run];
    const page = packed ? unpackRun(packed) : Promise.reject(new Error("This report is too large to hold that run. Open its file with crewviz."));
    this.load(await this.notices.watch(page));
  }

  /** Words that were `typed` open their trail. Selected ones leave the prompt in view. */
  async setFollow(follow, typed) {
    if (typed) this.stop();
    this.update(typed ? { follow, step: null, flagged: [] } : { follow });
    if (!(await this.following.search(follow, () => this.answers.get("corpus")))) return;
    const { tab } = this.state;
    this.update({ tab: this.following.trail ? (typed ? "trail" : tab) : tab === "trail" ? "prompt" : tab });
    this.following.highlight();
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
    // A forecast has no answers to show the use of.
    if (state.tab === "what-if" && state.lens === "used") state.lens = "all";
    if (!this.answers) return;
    this.presenting.show(state.presenting);
    this.root.dataset.under = state.lens;
    this.root.classList.toggle("cv-with-text", state.text);
    if (state.tab !== "what-if") {
      this.outlook = null;
      if (state.tab === "trail") this.panel.showTrail(this.following.html());
      else this.panel.open(this.panelPath(), state.anchor);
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
    return task === null ? null : { prompt: `prompt/${task}/${call}`, answer: `answer/${task}`, calls: `calls/${task}` }[tab];
  }

  paint() {
    const { step, task, lens, tab, flagged, rate, presenting, text } = this.state;
    const { steps, story, stackStory, tabs, lenses, unused } = this.page;
    const all = (selector) => this.root.querySelectorAll(selector);
    this.scrub.value = step ?? steps;
    this.part("where").textContent = step === null ? "whole run" : `task ${step + 1} of ${steps}`;
    const shownAs = (task) => this.stacks.shownAs(task);
    const trail = this.outlook ? null : this.following.trail;
    if (trail?.tasks.length === steps) this.part("story").replaceChildren(...this.following.sentence(step));
    else this.part("story").innerHTML = this.outlook?.sentence ?? (this.stacks.isTop(step) ? stackStory[step]?.[lens] : null) ?? story[lens][step ?? steps];
    this.root.querySelector(".cv-play").textContent = this.player.playing ? "Pause" : "Play";
    this.root.querySelector('[data-do="present"]').textContent = presenting ? "Exit" : "Present";
    for (const button of all("[data-lens]")) {
      button.ariaPressed = button.dataset.lens === lens;
      button.hidden = !lenses.includes(button.dataset.lens) && button.dataset.lens !== lens;
      button.title = `Key ${lenses.indexOf(button.dataset.lens) + 1}`;
      button.classList.toggle("cv-unused", unused.includes(button.dataset.lens));
    }
    for (const button of all('[role="tab"]')) {
      const name = button.dataset.tab;
      button.ariaSelected = name === tab;
      button.hidden = name === "lens" ? lens === "all" || lens === "used" : name === "trail" ? !this.following.trail : !tabs.includes(name);
      if (name === "lens") button.textContent = lens;
    }
    if (rate !== null) for (const figure of all("[data-rate]")) figure.hidden = Number(figure.dataset.rate) !== rate;
    if (!this.chart.scene) return;
    const panelShowsTask = !["findings", "inputs", "trail"].includes(tab) && (text || !presenting);
    const focus = this.stacks.shownAs(step ?? (panelShowsTask ? task : null));
    this.chart.spotlight = trail && this.following.spotlight(shownAs);
    this.following.mark(this.chart.scene, trail ? shownAs(step) : -1, shownAs);
    this.chart.show(this.stacks.shownAs(step), lens, focus);
    this.chart.ring(focus, flagged.map((node) => this.stacks.shownAs(node)));
  }

  /** The width and size that Python should lay the picture out for. */
  wanted() {
    const { presenting } = this.state;
    const isEnlarged = presenting && Math.min(innerWidth, innerHeight) > PHONE_SIDE;
    const room = this.stage.clientWidth / (isEnlarged ? PRESENTED_SCALE * Math.max(1, innerHeight / 720) : 1);
    const width = this.page.widths.findLast((width) => width <= room) ?? this.page.widths[0];
    return { width, size: presenting && innerWidth > PHONE_SIDE ? "compact" : "full" };
  }

  /** Draw the best scene at hand now, and the exact one when it arrives: the kernel may be busy. */
  fit() {
    const { answers, stage, state, outlook } = this;
    if (!answers || !this.root.isConnected) return;
    this.presenting.show(state.presenting);
    if (!stage.clientWidth) return;
    const { width, size } = this.wanted();
    const path = `scene/${width}/${size}`;
    const { opened } = this.stacks;
    const asked = opened === null ? path : `${path}/${opened}`;
    const scene = outlook?.scene ?? answers.peek(asked) ?? answers.nearestScene(width, size, opened);
    const scale = state.presenting ? Math.min(stage.clientHeight / scene.layout.height, stage.clientWidth / scene.width) : 1;
    this.chart.element.style.transform = scale === 1 ? "" : `scale(${scale})`;
    if (this.chart.plotly && this.chart.draw(scene, Math.floor(stage.clientWidth / scale))) {
      this.stacks.show(scene);
      this.paint();
    }
    if (outlook) {
      if (outlook.path !== path && !this.forecasting) this.forecast(null, false);
    } else if (!answers.known.has(asked) && this.host.live && answers.awaited !== asked) {
      answers.awaited = asked;
      answers.get(asked).then(() => this.fit());
    }
  }

  togglePresenting() {
    this.update({ presenting: !this.state.presenting });
    this.presenting.askForFullScreen();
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
    const animate = (ms) => (this.chart.scene ? this.chart.animate(this.stacks.shownAs(step), this.state.lens, ms * pace) : []);
    this.player.run(this.stacks.stops(this.page.steps).length - 1, animate);
  }

  togglePlay() {
    if (this.player.playing) this.player.pause();
    else if (!this.player.resume() || this.state.step === null) this.step(1);
    this.paint();
  }

  /** On a phone the cards may be below the fold. Bring them up, as far as leaves Pause in view. */
  showStage() {
    const [controls, stage] = [this.root.querySelector(".cv-controls"), this.stage];
    const { bottom, width } = stage.getBoundingClientRect();
    if (!this.player.playing || width > PHONE_SIDE || bottom <= innerHeight) return;
    const fits = bottom - controls.getBoundingClientRect().top <= innerHeight;
    (fits ? stage : controls).scrollIntoView({ block: fits ? "end" : "start" });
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
    else if (tab === "answer" && lens === "used") anchor = "";
    else if ((anchor && anchor !== "card") || ["findings", "inputs", "trail"].includes(tab)) tab = "prompt";
    const call = anchor.startsWith("call-") ? anchor.slice("call-".length) : "first";
    this.update({ step: task, task, call, anchor: call === "first" ? anchor : "tool_result", tab, lens, flagged: [] });
  }

  setLens(lens) {
    let { tab, task, step } = this.state;
    const users = this.page.lensTasks[lens] ?? [];
    if (step === null && users.length && !users.includes(task)) task = users[0];
    if (lens === "all" ? tab === "lens" : tab !== "what-if") tab = lens === "all" ? "prompt" : "lens";
    if (lens === "used") tab = this.page.tabs.includes("answer") ? "answer" : "prompt";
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

  /** Open What if on a finding's cure. */
  tryCure(finding, task) {
    this.stop();
    this.edits.push({ edit: { name: "cure", value: finding }, dragging: false, task });
    this.update({ tab: "what-if", step: null, flagged: [], task });
  }

  flag({ task, related }) {
    this.stop();
    this.update({ step: task, task: task ?? this.state.task, call: "first", flagged: task === null ? related : [task, ...related] });
  }

  /** Send edits one at a time. Of a drag's positions, only the latest is worth sending. */
  async forecast(edit, dragging, edited) {
    const [last, task] = [this.edits.at(-1), this.state.task ?? 0];
    if (dragging && last?.dragging && last.task === task && last.edit.name === edit.name) this.edits.pop();
    this.edits.push({ edit: edit && { task: edited, ...edit }, dragging, task });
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
    this.notices.clear();
    this.root.ariaBusy = true;
    const question = await this.host.ask(request).finally(() => (this.root.ariaBusy = false));
    if (!question) return true;
    return (await this.notices.ask(question)) && this.act({ ...request, confirmed: true });
  }

  press({ do: action, lens, tab, choose }) {
    if (lens) this.setLens(lens);
    else if (tab) this.setTab(tab);
    else if (choose) this.act({ choose: Number(choose) });
    else if (this.state.tab === "what-if" && (action === "back" || action === "next")) this.select((this.state.task + (action === "next" ? 1 : this.page.steps - 1)) % this.page.steps);
    else if (action === "back") this.step(-1);
    else if (action === "next") this.step(1);
    else if (action === "play") (this.togglePlay(), this.showStage());
    else if (action === "present") this.togglePresenting();
    else if (action === "text") this.update({ text: !this.state.text, tab: !this.state.text && this.state.tab === "trail" ? "prompt" : this.state.tab });
    else if (action === "first") this.goTo(0);
    else if (action === "rest") this.goTo(this.page.steps);
    else if (action === "follow") this.root.querySelector(".cv-follow input").select();
  }

  key(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !this.answers || "choice" in this.page) return;
    if (target.matches(".cv-follow *") && (key === "Enter" || (key === "Escape" && target.value))) {
      event.preventDefault();
      event.stopPropagation();
      return key === "Enter" ? this.root.focus({ preventScroll: true }) : this.setFollow("", true);
    }
    if (target.matches("input:not(.cv-scrub), textarea, select") || (event.shiftKey && key.length > 1) || event.defaultPrevented || wouldScroll(event)) return;
    if (key === " " && target.matches("button, summary")) return;
    const action = {
      ...{ ArrowRight: "next", PageDown: "next", ArrowLeft: "back", PageUp: "back", Home: "first", End: "rest" },
      ...{ " ": "play", p: "present", t: "text", f: "follow" },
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
    this.strip.destroy();
    this.presenting.destroy();
    this.chart.destroy();
  }
}
