"""All script and CSS. `render.assets` puts the files together."""
