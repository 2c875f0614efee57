"""The site builder, `crewviz site`, which turns notebooks into a static website. It needs the `lab` extra."""
