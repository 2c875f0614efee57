// The quiz. Python sends the cards, the questions and their answers; this marks, reveals and keeps the score.

const TRAVEL_MS = 1100;
const STAGGER_MS = 220;
const MOST_LABELLED_ARCS = 4;
const KEYS = { ArrowRight: "next", PageDown: "next", Enter: "next", " ": "next", ArrowLeft: "back", PageUp: "back", a: "all", p: "present" };

const element = (tag, text, data = {}) => {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  Object.assign(made.dataset, data);
  return made;
};

class Quiz {
  constructor(root, model) {
    Object.assign(this, { root, model, sheet: model.get("_sheet") });
    this.arcs = root.querySelector(".cvq-arcs");
    this.stage = root.querySelector(".cvq-stage");
    this.cards = this.sheet.cards.map((card, place) => this.makeCard(card, place));
    root.querySelector(".cvq-cards").append(...this.cards);
    root.style.setProperty("--cards", this.cards.length);
    this.part("title").textContent = this.sheet.title;
    const notes = root.querySelector(".cv-notes");
    Object.assign(notes, { hidden: !this.sheet.notes.length, open: this.sheet.failed });
    notes.querySelector("ul").innerHTML = this.sheet.notes.map((note) => `<li>${note}</li>`).join("");
    this.listen();
  }

  part(name) {
    return this.root.querySelector(`[data-part="${name}"], [data-do="${name}"]`);
  }

  makeCard({ number, name, colour, context, traits }, place) {
    const card = this.root.querySelector("template").content.firstElementChild.cloneNode(true);
    const texts = { ".cvq-number": number, ".cvq-traits": traits.join(" · ") };
    for (const [selector, text] of Object.entries(texts)) card.querySelector(selector).textContent = text;
    const breakable = (text) => text.split(/(?<=[_=])/).flatMap((part) => [part, document.createElement("wbr")]);
    card.querySelector("bdi").append(...breakable(name));
    card.querySelector("code").append(...breakable(context));
    card.style.setProperty("--tint", colour);
    card.addEventListener("click", () => this.toggle(place));
    return card;
  }

  listen() {
    this.root.addEventListener("click", ({ target, detail }) => {
      const action = target.closest("[data-do]")?.dataset.do;
      // The second half of a double click would skip the answer that the first revealed.
      if (action !== "next" || detail < 2 || !this.view.revealed) this.act(action);
    });
    this.root.addEventListener("keydown", (event) => this.key(event));
    this.presenting = new Presenting(this.root, () => this.save("presenting", false));
    holdKeyboard(this.root);
    this.resizes = new ResizeObserver(() => {
      if (this.model.get("presenting") !== this.root.matches(":popover-open")) this.present();
      this.drawArcs();
    });
    this.resizes.observe(this.arcs);
  }

  /** `at` is the question in view, or one past the last for the score. `marks` and `revealed` go by question. */
  get progress() {
    return { at: 0, marks: {}, revealed: {}, ...this.model.get("_progress") };
  }

  get view() {
    const { at, marks, revealed } = this.progress;
    return { at, question: this.sheet.questions[at], marked: marks[at] ?? [], revealed: Boolean(revealed[at]) };
  }

  save(trait, value) {
    this.model.set(trait, value);
    this.model.save_changes();
  }

  advance(changes) {
    this.save("_progress", { ...this.progress, ...changes });
  }

  mark(places) {
    const { at, question, revealed } = this.view;
    if (question && !revealed) this.advance({ marks: { ...this.progress.marks, [at]: places } });
  }

  toggle(place) {
    const { marked } = this.view;
    if (!this.cards[place] || this.cards[place].disabled) return;
    this.mark(marked.includes(place) ? marked.filter((other) => other !== place) : [...marked, place]);
  }

  act(action) {
    const { at, question, revealed } = this.view;
    if (action === "next" && question && !revealed) {
      this.advance({ revealed: { ...this.progress.revealed, [at]: true } });
      this.animate();
    } else if (action === "next" && question) this.advance({ at: at + 1 });
    else if (action === "back" && at > 0) this.advance({ at: at - 1 });
    else if (action === "all" && question) this.mark([...Array(question.target).keys()]);
    else if (action === "restart") this.save("_progress", {});
    else if (action === "present") {
      this.save("presenting", !this.model.get("presenting"));
      this.presenting.askForFullScreen();
    }
  }

  key(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if ((key === " " || key === "Enter") && target.matches("button, summary")) return;
    const place = /^[1-9]$/.test(key) ? this.sheet.cards.findIndex(({ number }) => number === key) : -1;
    if (place < 0 && !KEYS[key]) return;
    event.preventDefault();
    event.stopPropagation();
    this.root.focus({ preventScroll: true });
    if (event.repeat) return;
    if (place < 0) this.act(KEYS[key]);
    else this.toggle(place);
  }

  isRight(at) {
    const real = new Set(this.sheet.questions[at].arrivals.map(({ source }) => source));
    const marked = this.progress.marks[at] ?? [];
    return marked.length === real.size && marked.every((place) => real.has(place));
  }

  paint() {
    const { at, question, revealed } = this.view;
    const total = this.sheet.questions.length;
    const answered = Object.keys(this.progress.revealed);
    this.part("score").textContent = answered.length ? `${answered.filter((at) => this.isRight(at)).length} of ${answered.length} right` : "";
    this.part("where").textContent = question ? `question ${at + 1} of ${total}` : "finished";
    this.part("next").textContent = question && !revealed ? "Reveal" : at < total - 1 ? "Next" : "Finish";
    this.part("next").disabled = !question;
    this.part("back").disabled = at === 0;
    this.part("all").disabled = !question || revealed;
    this.part("present").textContent = this.model.get("presenting") ? "Exit" : "Present";
    this.tell();
    this.cards.forEach((card, place) => this.paintCard(card, place));
    if (question && at !== this.scrolledTo) {
      const { left, right } = this.stage.getBoundingClientRect();
      const card = this.cards[question.target].getBoundingClientRect();
      if (card.left < left || card.right > right) this.stage.scrollLeft += card.right - right + 24;
    }
    this.scrolledTo = at;
    this.drawArcs();
  }

  tell() {
    const { at, question, revealed } = this.view;
    const story = this.part("story");
    const nameOf = ({ target }) => this.sheet.cards[target].name;
    if (!question) {
      const missed = this.sheet.questions.filter((_, at) => !this.isRight(at));
      const total = this.sheet.questions.length;
      const advice = missed.length ? ` Worth another look: ${missed.slice(0, 5).map(nameOf).join(", ")}${missed.length > 5 ? "…" : "."}` : "";
      story.replaceChildren(element("b", `${total - missed.length} of ${total} right.`), " These are all the flows in the run.", advice);
    } else if (revealed) {
      const right = this.isRight(at);
      story.innerHTML = question.explanation;
      story.prepend(element("b", right ? "Right. " : "Not quite. ", { outcome: right ? "right" : "wrong" }));
    } else {
      story.replaceChildren("Whose text reaches ", element("b", nameOf(question)), "? Click those cards, or none, then press Reveal.");
    }
  }

  paintCard(card, place) {
    const { question, marked, revealed } = this.view;
    const chosen = marked.includes(place);
    const real = question?.arrivals.some(({ source }) => source === place);
    const later = question && place > question.target;
    card.dataset.place = place === question?.target ? "target" : later && !chosen && !(revealed && real) ? "later" : "earlier";
    card.disabled = !question || revealed || place === question.target;
    card.ariaPressed = chosen;
    const mark = card.querySelector(".cvq-mark");
    mark.dataset.outcome = !revealed || !(real || chosen) ? "" : real === chosen ? "right" : "wrong";
    if (place === question?.target) mark.textContent = revealed && !question.arrivals.length ? "gets nothing" : revealed ? "" : "?";
    else if (revealed) mark.textContent = real ? (chosen ? "✓ sent" : "✗ missed") : chosen ? "✗ not sent" : "";
    else mark.textContent = chosen ? "your guess" : "";
  }

  drawArcs() {
    const { question, marked, revealed } = this.view;
    const into = ({ target, arrivals }) => arrivals.map((arrival) => ({ ...arrival, target }));
    const guesses = () => marked.map((source) => ({ source, target: question.target, route: "guess" }));
    const flows = !question ? this.sheet.questions.flatMap(into) : revealed ? into(question) : guesses();
    const span = ({ source, target }) => Math.abs(target - source);
    flows.sort((a, b) => span(a) - span(b));
    const frame = this.arcs.getBoundingClientRect();
    const boxes = this.cards.map((card) => card.getBoundingClientRect());
    const em = parseFloat(getComputedStyle(this.arcs).fontSize);
    const labelled = question && revealed && flows.length <= MOST_LABELLED_ARCS;
    const widest = Math.max(2, ...flows.slice(-1).map(span));
    const byTarget = Map.groupBy(flows, ({ target }) => target);
    this.arcs.replaceChildren();
    const labels = flows.map((flow, rank) => {
      const siblings = byTarget.get(flow.target);
      const [from, to] = [boxes[flow.source], boxes[flow.target]];
      const start = from.left - frame.left + from.width * (flow.route in this.sheet.routeColours ? 0.55 : 0.75);
      const end = to.left - frame.left + to.width * (0.1 + (0.5 * (siblings.indexOf(flow) + 1)) / (siblings.length + 1));
      const share = question ? (rank + 1) / Math.max(flows.length, 2) : span(flow) / widest;
      const depth = (frame.height - 1.2 * em) * (0.2 + 0.8 * share);
      this.drawArc(flow, start, end, depth, em);
      return [flow, (start + end) / 2, depth];
    });
    for (const [{ route, tokens }, x, y] of labelled ? labels : []) {
      const how = route in this.sheet.routeColours ? route : "context";
      this.draw("text", { x, y }).textContent = `${how} · ${tokens.toLocaleString("en")} tokens`;
    }
  }

  drawArc({ source, route }, start, end, depth, em) {
    const tint = route === "guess" ? "var(--muted)" : (this.sheet.routeColours[route] ?? this.sheet.cards[source].colour);
    const bend = (depth * 4) / 3;
    const d = `M${start},0 C${start},${bend} ${end},${bend} ${end},${0.7 * em}`;
    this.draw("path", { class: "cvq-arc", d, "data-route": route }, tint);
    this.draw("path", { class: "cvq-head", d: `M${end},${0.15 * em} l${0.42 * em},${0.8 * em} h${-0.84 * em}z` }, tint);
    if (route !== "guess") this.draw("circle", { class: "cvq-dot", r: 0.55 * em }, tint).style.offsetPath = `path("${d}")`;
  }

  draw(tag, attributes, tint) {
    const shape = document.createElementNS(this.arcs.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    if (tint) shape.style.setProperty("--tint", tint);
    return this.arcs.appendChild(shape);
  }

  /** Each output travels along its arc. The picture is complete without it, for a reader who wants no motion. */
  animate() {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const dots = this.arcs.querySelectorAll(".cvq-dot");
    const stagger = Math.min(STAGGER_MS, TRAVEL_MS / dots.length);
    const journey = { offsetDistance: ["0%", "100%"], opacity: [1, 1] };
    dots.forEach((dot, order) => dot.animate(journey, { duration: TRAVEL_MS, delay: order * stagger, easing: "ease-in-out" }));
  }

  present() {
    this.presenting.show(this.model.get("presenting"));
    this.paint();
  }

  destroy() {
    this.resizes.disconnect();
    this.presenting.destroy();
  }
}

function render({ model, el }) {
  el.innerHTML = model.get("_shell");
  const quiz = new Quiz(el.querySelector(".cvq"), model);
  model.on("change:_progress", () => quiz.paint());
  model.on("change:presenting", () => quiz.present());
  quiz.paint();
  return () => quiz.destroy();
}

export default { initialize: ({ model }) => survivesSlowStart(model), render };
