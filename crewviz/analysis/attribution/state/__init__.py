"""Joins the kickoffs of a Flow into one trace, and finds the text that travelled between them."""
