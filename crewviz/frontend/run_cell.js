// Runs the one cell that `crewviz lab` wrote for some saved runs, so that JupyterLab opens on their picture.

const TRIES = 600;

/** @param {string} code */
export async function runCell(code) {
  for (let tries = 0; tries < TRIES; tries++) {
    const app = /** @type {any} */ (window).jupyterapp;
    const panel = app?.shell.currentWidget;
    if (panel?.context?.isReady && panel.sessionContext?.session?.kernel?.status === "idle") {
      const cells = /** @type {any[]} */ (panel.content.widgets ?? []);
      const index = cells.findIndex((cell) => cell.model.sharedModel.getSource() === code);
      if (index < 0) return;
      app.shell.collapseLeft();
      panel.content.activeCellIndex = index;
      return app.commands.execute("notebook:run-cell");
    }
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}
