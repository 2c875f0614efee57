"""The predict-the-edges quiz: `crewviz.quiz`."""
