"""Our own figures as SVG, with no browser. plotly's exporter needs Chrome, which a learner may not have.

It knows only the parts of plotly's format that `picture/`, the quiz and the chain use.
"""
