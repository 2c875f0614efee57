// Where the page gets its parts: the bundle that came with the page, or else the host.

class Answers {
  constructor(page, host) {
    this.page = page;
    this.host = host;
    this.known = new Map(Object.entries(page.answers));
  }

  /** The answer if it is already here, so that most clicks are served within the same frame. */
  peek(path) {
    const answer = this.known.get(path);
    return Array.isArray(answer) ? answer.map((index) => this.page.blocks[index]).join("") : answer;
  }

  async get(path) {
    if (!this.known.has(path)) this.known.set(path, await this.host.ask({ path }));
    return this.peek(path);
  }

  /** The scene at hand that best fits `width`: of the right size if possible, and rather stretched than squeezed. */
  nearestScene(width, size, opened) {
    const misfit = (path) => {
      const [, drawn, drawnSize, drawnOpen] = path.split("/");
      if (drawnOpen !== opened?.toString()) return (drawnOpen ? 2e6 : 1e6) + Math.abs(drawn - width);
      return (drawnSize === size ? 0 : 1e5) + (drawn > width ? 1e3 : 0) + Math.abs(drawn - width);
    };
    const paths = [...this.known.keys()].filter((path) => path.startsWith("scene/"));
    return this.peek(paths.sort((a, b) => misfit(a) - misfit(b))[0]);
  }
}
