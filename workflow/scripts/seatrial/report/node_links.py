"""Node names in the page, as links to the look-up of that node."""

import re
from collections.abc import Collection
from urllib.parse import quote

from markupsafe import Markup

from seatrial.core.config.hosts import fold

_MOST_LINKED = 8


def node(name: str) -> Markup:
    return Markup('<a href="#node={}">{}</a>').format(quote(name, safe=""), name)


def nodes(names: Collection[str]) -> Markup:
    """A few are each a link. More are folded, as in `gpu[01-32]`, so that none is left out."""
    if len(names := sorted(set(names))) > _MOST_LINKED:
        return Markup.escape(fold(names))
    return Markup(", ").join(map(node, names))


def within(text: str, names: Collection[str]) -> Markup:
    """Escape a text, and link these nodes where it names them."""
    words = re.split(r"([\w.-]*\w)", text)
    return Markup().join(node(word) if word in names else word for word in words)
