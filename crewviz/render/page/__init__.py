"""The explorer's page, which the widget and the report share. Python writes all of it; the script only plays it."""
