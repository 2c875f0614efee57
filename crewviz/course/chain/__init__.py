"""The sliders that show how a chain of tasks grows: `crewviz.explore_chain`."""
