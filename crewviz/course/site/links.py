"""Points a notebook's links and images at their places in the site."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup

FILES = "crewviz-files"
"""The folder that holds every file of the site except the pages."""


@dataclass
class Links:
    """The site's pages, and the files and broken links that are found as the notebooks' links are rewritten."""

    pages: Mapping[Path, str]
    """Each notebook's page, by its resolved path."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The content of each file that a notebook links to, by its path in the site."""
    missing: dict[Path, list[str]] = field(default_factory=dict)
    """For each notebook, the link targets that are not in the site."""

    def rewrite(self, soup: BeautifulSoup, notebook: Path, attachments: Mapping[str, Mapping[str, str]]) -> None:
        """Point each link and image in `soup` at its place in the site. One with no target becomes plain text."""
        for tag in soup.select("a[href], img[src], video[src], audio[src], source[src], iframe[src]"):
            key = "href" if tag.name == "a" else "src"
            written = str(tag[key])
            if attached := attachments.get(unquote(written).removeprefix("attachment:")):
                tag[key] = "data:{};base64,{}".format(*next(iter(attached.items())))
            elif address := self._address(written, notebook, allow_outside_folder=tag.name == "img"):
                tag[key] = address
            else:
                self.missing.setdefault(notebook, []).append(unquote(written))
                tag.append(str(tag.get("alt", "")))
                tag.unwrap()

    def _address(self, written: str, notebook: Path, allow_outside_folder: bool) -> str | None:
        """Return the site's address for a link, and add a linked file to `files`. Return None if it is left out."""
        try:
            parts = urlsplit(written)
            if parts.scheme or parts.netloc or not parts.path:
                return written
            target = (notebook.parent / unquote(parts.path)).resolve()
            is_file = target.is_file()
        except (OSError, ValueError):
            return None
        fragment = f"#{parts.fragment}" * bool(parts.fragment)
        if target in self.pages:
            return quote(self.pages[target]) + fragment
        # A site gets published, so a link does not take along a hidden file, or one from outside the notebook's folder.
        folder = notebook.parent.resolve()
        below = (
            target.relative_to(folder).parts if target.is_relative_to(folder) else (target.name,) * allow_outside_folder
        )
        if not (is_file and below) or target.suffix == ".ipynb" or any(part.startswith(".") for part in below):
            return None
        content = target.read_bytes()
        place = f"{FILES}/{hashlib.sha256(content).hexdigest()[:12]}/{target.name}"
        self.files[place] = content
        return quote(place) + fragment
