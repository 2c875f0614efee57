"""What counts as a secret: a value under a secret's name, a credential in an address, or a token by its shape."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_SHORTEST_SECRET = 8
_DEEPEST = 12

# Names

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])")
_PASSWORD_NAME = re.compile(r"pass(w(or)?d|phrase)(_\d+)?$")
_SECRET_NAME = re.compile(
    r"(api|access|secret|private)_?key|(_key|token|secret|(^|_)(credentials?|authorization))(_\d+)?$"
)
# These are as often names of ordinary things, such as `first_pass`, so the value has to look the part.
_POSSIBLE_NAME = re.compile(
    r"(^|_)(pass|pw|pat|auth|dsn|sig|signature|cookie|webhook(_url)?)$|_pwd$|connection_?string"
)
_NAME_OF_DATA = re.compile(
    r"(^|_)(sort|primary|foreign|partition|cache|object|project|issue|answer|public)_key$"
    r"|(page|next|sync|continuation|[bpe]os|pad|stop)_?token$"
)

# Values

# Words such as "postgres" and "placeholder" are given as secrets too. Hiding them would garble the prompts.
_WORD = r"[A-Za-z][a-z]{0,13}"
_ONE_WORD = re.compile(rf"{_WORD}|[A-Z]{{1,14}}")
_PLAIN_WORDS = re.compile(rf"{_WORD}([_./-]+{_WORD})*|[A-Z_]+")
_SENTENCE = re.compile(r"[A-Z][a-z]*(\W+[a-z]+)+\W*")
_PATH = re.compile(r"(~|\.{1,2})?/[\w./-]*")
_APP_PASSWORD = re.compile(r"\w{4}( \w{4}){3,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|\d+|[A-Za-z]")
_DUMMY_SIGN = re.compile(r"[<{$*\[]|%s|\.\.\.")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")

# Shapes, each with a text that it needs, by which most texts are passed over quickly

_URL_PASSWORD = re.compile(r"://([^\s/:@]*):([^\s/]+)@")
_WEBHOOK = re.compile(r"https?://[^\s/]*[\w/.-]{0,80}?hook[\w/.@-]*", re.IGNORECASE)
_AFTER_A_NAME = re.compile(r"""[=:] ?["']?(?:(?i:bearer|basic|token) )?(?=([^\s"'&;,<>(){}\[\]\\]{8,}))""")
_NAME_BEFORE = re.compile(r"""([?&;]?)([\w-]+)["']? ?$""")
_NAMES_IN_AN_ADDRESS = ("key", "pwd")
_PREFIXED = re.compile(r"[_-][A-Za-z0-9]{30}")
_TOKEN = re.compile(r"\b([a-z][a-z\d]{1,9})[_-](?:\w+[_-])*?([A-Za-z\d]{30,})[\w-]*", re.ASCII)
_PREFIXES_OF_IDS = ("call", "chatcmpl", "fc", "msg", "req", "resp", "rs", "run", "toolu")
_DIGEST = re.compile(r"[\da-f]{32}|[\da-f]{40}|[\da-f]{64}")
_KNOWN_SHAPES = {
    **{prefix: re.compile(rf"\b{prefix}[\w-]{{16,}}", re.ASCII) for prefix in ("sk-", "gsk_", "hf_", "AIza")},
    "eyJ": re.compile(r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"),
    "PRIVATE KEY": re.compile(r"(?<=PRIVATE KEY-----)(?:[\w+/=\s]|\\n){40,}(?=-----END)"),
}

# Source code

_LITERAL = re.compile(r"""(?=["']([^"'\n{}]+)["'])""")
_ASSIGNING = re.compile(
    r"""([\w-]+)(?:["']\]?\)?\s*(?:[=:,]|or)\s*(?:default\s*=)?|\s*(?::[\w\[\]|. ]+)?=|\s*:)"""
    r"""\s*(?:[\w.]+\(\s*(?:["']\w+["']\s*,\s*)?)?\(?\s*[rb]?$"""
)


@lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    """Return a name in lower case, with an underscore between its words."""
    return "_".join(filter(None, _WORD_BREAK.split(name))).lower()


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a variable, input, header or attribute of this name holds a secret.

    Any spelling counts: `OPENAI_KEY`, `authToken`, `x-api-key`.
    """
    words = _snake_case(name)
    return bool(_SECRET_NAME.search(words) or _PASSWORD_NAME.search(words)) and not _NAME_OF_DATA.search(words)


def secrets_among(named: Mapping[Any, Any], depth: int = 0) -> Iterator[str]:
    """Yield the secrets among named values, however nested: settings, inputs or the environment."""
    for name, value in named.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, dict) and depth < _DEEPEST:
                yield from secrets_among(item, depth + 1)
            elif isinstance(item, str):
                yield from _if_secret(str(name), item)
                yield from secrets_by_shape(item)


def secrets_in_code(text: str) -> Iterator[str]:
    """Yield the literals that source code, or an error that quotes code, assigns to a secret's name."""
    for literal in _LITERAL.finditer(text):
        value = literal[1]
        if not _PLAIN_WORDS.fullmatch(value):
            for start in re.finditer(r"\b[\w-]+", before := text[max(0, literal.start() - 120) : literal.start()]):
                if assigning := _ASSIGNING.match(before, start.start()):
                    yield from _if_secret(assigning[1], value)


def secrets_by_shape(text: str) -> Iterator[str]:
    """Yield the secrets that a text gives away by itself: known token formats, URL passwords and `name=value`."""
    for sign, shape in _KNOWN_SHAPES.items():
        if sign in text:
            yield from (each.strip() for each in shape.findall(text) if not _PLAIN_WORDS.fullmatch(each))
    if "://" in text:
        yield from _secrets_in_urls(text)
    if _PREFIXED.search(text):
        yield from (token[0] for token in _TOKEN.finditer(text) if _is_vendors_token(*token.groups()))
    for found in _AFTER_A_NAME.finditer(text):
        value = found[1].rstrip(".:!?")
        if (named := _NAME_BEFORE.search(text[max(0, found.start() - 60) : found.start()])) and _is_opaque(value):
            is_parameter = named[1] and named[2].lower() in _NAMES_IN_AN_ADDRESS
            # A sentence puts a colon after any word, as in "First pass: v2-draft".
            is_prose = found[0] == ": " and named[2].isalpha() and not _PASSWORD_NAME.search(named[2].lower())
            if not (
                is_prose and (_is_readable(value) or len(value) < 2 * _SHORTEST_SECRET or not is_secret_name(named[2]))
            ):
                yield from _if_secret("secret" if is_parameter else named[2], value)


def _secrets_in_urls(text: str) -> Iterator[str]:
    """Yield the passwords and webhook tokens in the URLs of a text."""
    for user, password in _URL_PASSWORD.findall(text):
        if not (_DUMMY_SIGN.search(password) or is_secret_name(password) or password == "pass"):
            # One that is too short or plain to look for by itself is known by its user.
            yield next(_if_secret("password", password), f"{user}:{password}")
    for address in _WEBHOOK.findall(text):
        parts = address.rstrip(".").split("/")[3:]
        yield from (
            part for part in parts if len(part) >= 2 * _SHORTEST_SECRET and (part.isupper() or _is_opaque(part))
        )


def _is_vendors_token(prefix: str, body: str) -> bool:
    """Return whether `prefix_body` looks like a service's access token, and not an id.

    Most services give their tokens a short prefix and at least 30 characters. Ids are shorter, or are digests.
    """
    return prefix not in _PREFIXES_OF_IDS and not (_DIGEST.fullmatch(body) or body.isdigit() or _is_readable(body))


def _is_readable(text: str) -> bool:
    """Return whether the text is mostly made of words, as a path or a name is and a random text is not."""
    parts = _SYLLABLE.findall(text)
    return sum(map(len, parts)) >= 3 * len(parts) and not any(len(set(part)) < len(part) / 4 for part in parts)


def _is_opaque(value: str) -> bool:
    """Return whether the value looks random, so that nobody would take it for words, a name or a number."""
    if _PLAIN_WORDS.fullmatch(value) or "://" in value or not re.search("[A-Za-z]", value):
        return False
    return re.search(r"\d", value) is not None or not _is_readable(value)


def _if_secret(name: str, value: str) -> Iterator[str]:
    """Yield the value, without a scheme such as `Bearer`, if its name and its form both suggest a secret."""
    secret, words = _SCHEME.sub("", value.strip()), _snake_case(name)
    is_possible = _POSSIBLE_NAME.search(words) is not None
    if len(secret) < _SHORTEST_SECRET or not (is_possible or is_secret_name(name)) or _ONE_WORD.fullmatch(secret):
        return
    if re.search(r"\s", secret) and not secret.startswith("-----BEGIN"):
        is_secret = _APP_PASSWORD.fullmatch(secret) or (
            _PASSWORD_NAME.search(words) and not _SENTENCE.fullmatch(secret)
        )
    elif _PATH.fullmatch(secret):
        is_secret = not (secret.islower() or "." in secret or _is_readable(secret))
    else:
        is_secret = is_secret_name(name) or not _PLAIN_WORDS.fullmatch(secret) or words.endswith(("pass", "pwd"))
    if is_secret:
        yield secret
