// The side panel. Its HTML comes from Python, with the user's text already escaped.

class Panel {
  constructor(root, explorer) {
    this.explorer = explorer;
    this.element = root.querySelector('[data-part="panel"]');
    this.drafts = new Map();
    this.language = "python";
    this.turn = 0;
    this.element.addEventListener("click", (event) => this.click(event));
    this.element.addEventListener("change", ({ target }) => this.change(target));
    this.element.addEventListener("input", ({ target }) => target.type === "range" && this.edit(target, true));
    this.element.addEventListener("input", ({ target }) => target.matches("textarea") && this.drafts.set(target.dataset.input, target.value));
    this.element.addEventListener("submit", (event) => this.submit(event));
    this.element.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && target.matches("[type=text][data-edit]")) this.edit(target, false);
      if (key === "Enter" && target.matches("div.cv-card, .cv-finding, [data-find]")) target.click();
    });
  }

  /** Show the panel at `path`, and in it the text that `anchor` names. A null path means that no task is chosen. */
  async open(path, anchor) {
    const turn = ++this.turn;
    const { answers } = this.explorer;
    if (path !== this.path || answers !== this.answers) {
      let html = path === null ? answers.page.overview : answers.peek(path);
      if (html === undefined) {
        this.element.ariaBusy = true;
        // What is there must not pass for the answer.
        const slow = setTimeout(() => turn === this.turn && this.fill('<p class="cv-empty">Waiting for the kernel…</p>', "waiting"), 600);
        html = await answers.get(path).catch(() => '<p class="cv-empty">This could not be fetched from the kernel.</p>');
        clearTimeout(slow);
        if (turn !== this.turn) return;
      }
      const scrolled = path === this.path ? this.element.scrollTop : 0;
      this.fill(html, path);
      this.answers = answers;
      if (scrolled || this.scrolled) this.element.scrollTop = scrolled;
      this.explorer.following.highlight();
      if (!scrolled) this.explorer.following.scrollToIt();
    }
    this.element.ariaBusy = false;
    this.reveal(anchor);
  }

  fill(html, path) {
    this.scrolled = this.element.scrollTop > 0;
    this.element.innerHTML = html;
    this.element.ariaBusy = false;
    this.element.dataset.path = this.path = path;
    for (const field of this.element.querySelectorAll("textarea")) field.value = this.drafts.get(field.dataset.input) ?? field.value;
  }

  showTrail(html) {
    this.turn++;
    if (this.path !== "trail" || html !== this.trail) this.fill((this.trail = html), "trail");
  }

  reveal(anchor) {
    for (const card of this.element.querySelectorAll(".cv-picked")) card.classList.remove("cv-picked", "cv-open");
    if (!anchor) return;
    const cards = [...this.element.querySelectorAll(".cv-card")].filter((card) => card.dataset.anchor === anchor);
    for (const card of cards) card.classList.add("cv-picked", "cv-open");
    if (cards.length) this.element.scrollTop = cards[0].offsetTop - 28;
  }

  /** Show where in the prompt some words of the answer came from. They may lie past the part of it that is shown. */
  async goToPlace({ call, anchor, text }) {
    this.explorer.update({ tab: "prompt", call, anchor });
    await this.open(this.explorer.panelPath(), anchor);
    for (let more; !showPlace(this.element, text) && (more = this.element.querySelector(".cv-picked [data-more]")); ) {
      more.outerHTML = await this.explorer.answers.get(more.dataset.more);
    }
  }

  /** While a slider is dragged only the figures round it are replaced, or the drag would end. */
  showForecast(html, dragging) {
    this.turn++;
    if (dragging && this.path === "what-if") {
      const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
      for (const old of this.element.querySelectorAll("[data-live]")) {
        old.replaceWith(fresh.querySelector(`[data-live="${old.dataset.live}"]`) ?? old);
      }
    } else {
      const lists = [".cv-sources", ".cv-edits"];
      const scrolled = lists.map((list) => this.element.querySelector(list)?.scrollTop ?? 0);
      const heading = () => this.element.querySelector(".cv-heading")?.textContent;
      const [isOpening, headingBefore] = [this.path !== "what-if", heading()];
      const typed = this.element.querySelector("[type=text][data-edit]:focus")?.value;
      this.fill(html, "what-if");
      if (isOpening || heading() !== headingBefore) {
        const first = this.element.querySelector(".cv-sources :checked")?.parentElement;
        scrolled[0] = first ? first.offsetTop - first.parentElement.offsetTop : 0;
      } else if (typed !== undefined) this.element.querySelector("[type=text][data-edit]").value = typed;
      if (isOpening) this.element.scrollTop = 0;
      for (const [at, list] of lists.entries()) this.element.querySelector(list)?.scrollTo(0, scrolled[at]);
    }
    this.showLanguage();
  }

  showLanguage() {
    for (const tab of this.element.querySelectorAll("[data-language]")) tab.ariaSelected = tab.dataset.language === this.language;
    for (const code of this.element.querySelectorAll("[data-snippet]")) code.hidden = code.dataset.snippet !== this.language;
  }

  async click({ target }) {
    const control = target.closest("button, summary, .cv-card, .cv-finding, [data-find]");
    if (!control) return;
    if (control.dataset.find) return this.goToPlace(JSON.parse(control.dataset.find));
    const { open, more, task, place, language, edit, copy, cure } = control.dataset;
    if (open) this.explorer.update({ tab: "prompt", task: Number(open.split("/")[1]), call: open.split("/")[2], anchor: "" });
    else if (cure) this.explorer.tryCure(Number(cure), Number(control.value));
    else if (task) this.explorer.select(Number(task));
    else if (edit) this.edit(control, false);
    else if (place) {
      for (const finding of this.element.querySelectorAll(".cv-finding")) finding.ariaCurrent = finding === control;
      this.explorer.flag(JSON.parse(place));
    } else if (more) {
      control.disabled = true;
      control.outerHTML = await this.explorer.answers.get(more);
      this.explorer.following.highlight();
    } else if (language) {
      this.language = language;
      this.showLanguage();
    } else if (copy !== undefined) {
      const code = this.element.querySelector("[data-snippet]:not([hidden])");
      getSelection().selectAllChildren(code);
      await navigator.clipboard?.writeText(code.textContent);
      control.textContent = navigator.clipboard ? "copied" : "selected";
    } else if (control.matches("div.cv-card") && getSelection().isCollapsed) control.classList.toggle("cv-open");
  }

  change(target) {
    if (target.dataset.crew !== undefined) this.explorer.act({ choose: Number(target.value) });
    else if (target.matches("[type=checkbox], [type=text][data-edit]")) this.edit(target, false);
  }

  /** A text field is left by a click on another task, so it says itself which task it is `of`. */
  edit(control, dragging) {
    const { edit: name, source, of } = control.dataset;
    const value = { checkbox: control.checked, range: Number(control.value) }[control.type] ?? control.value;
    this.explorer.forecast({ name, value, source: source && JSON.parse(source) }, dragging, of && Number(of));
  }

  async submit(event) {
    event.preventDefault();
    const edited = [...event.target.querySelectorAll("textarea")].filter((field) => field.value !== field.defaultValue);
    if (await this.explorer.act({ rehearse: Object.fromEntries(edited.map((field) => [field.name, field.value])) }).catch(() => false)) this.drafts.clear();
  }
}
