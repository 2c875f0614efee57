"""Records an app from outside it. `startup` and `sender` run in the app's Python, and the rest in crewviz's own."""
