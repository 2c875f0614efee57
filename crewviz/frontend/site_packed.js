// Data, as a script: a page that is opened from a folder may not fetch a file, or import one.

document.currentScript?.setAttribute("data-packed", "CONTENT");
