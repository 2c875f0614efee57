"""Using an explorer in a browser. Each function takes the locator of its `.cv` element."""

_SLICES = """(root, task) => [...root.querySelectorAll(".barlayer .trace")]
    .find(group => group.__data__[0].trace.name === "slices").querySelectorAll(".point").values()
    .filter(point => Math.floor(point.__data__.p) === task)
    .map(point => ({ ...point.getBoundingClientRect().toJSON(), opacity: Number(getComputedStyle(point).opacity) }))
    .toArray()"""


def slices(explorer, column):
    """The boxes of one bar's slices on the screen, bottom first."""
    return explorer.evaluate(_SLICES, column)


def bar_height(explorer, column):
    return sum(box["height"] for box in slices(explorer, column))


def click_task(explorer, column, columns):
    explorer.locator(".cv-chart").scroll_into_view_if_needed()
    box = explorer.locator(".cv-overlay").bounding_box()
    explorer.page.mouse.click(box["x"] + box["width"] * (column + 0.5) / columns, box["y"] + 30)


def hold_at(explorer, milliseconds):
    """Hold the current step's motion at one moment."""
    explorer.evaluate(
        """(root, time) => root.getAnimations({ subtree: true }).forEach(animation => {
            animation.pause();
            animation.currentTime = time;
        })""",
        milliseconds,
    )


def button(explorer, name):
    return explorer.get_by_role("button", name=name, exact=True)


def tab(explorer, name):
    return explorer.get_by_role("tab", name=name, exact=True)
