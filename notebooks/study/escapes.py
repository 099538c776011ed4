"""The hub's AG News and Yelp are full of backslashes, and each means something else by them."""

import html
import re

_YELP_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\""|\\[nrt"/\\]')
# AG News holds HTML's entities, most of them without their & and with a space in its place.
_ENTITY = re.compile(r" (?=#39;)|&?(#\d+;)|(?:&|\b)((?:quot|amp|lt|gt|nbsp);)")


def as_read(text: str) -> str:
    """With its entities decoded, as a reader of the news page would have seen it."""

    def decode(match: re.Match[str]) -> str:
        entity = match[1] or match[2]
        return html.unescape(f"&{entity}") if entity else ""

    return _ENTITY.sub(decode, text)


def ag_news(text: str) -> str:
    """A backslash is a line break, unless it guards a dollar sign."""
    return text.replace("\\$", "$").replace("\\", " ")


def yelp(text: str) -> str:
    """JSON's escapes. A quotation mark may also be doubled, as in the CSV file they came from."""

    def decode(escape: re.Match[str]) -> str:
        spelt = escape[0]
        if spelt[1] == "u":
            return bytes.fromhex(spelt.replace("\\u", "")).decode("utf-16-be", errors="replace")
        return " " if spelt[1] in "nrt" else spelt[1]

    return _YELP_ESCAPE.sub(decode, text)


def first_release(text: str) -> str:
    """The wrong rule that the first exports were made with. Only so can their rows be found."""
    return text.replace('\\"', '"').replace("\\$", "$").replace("\\n", " ").replace("\\", " ")


BY_DATASET = {"ag_news": ag_news, "yelp": yelp}
