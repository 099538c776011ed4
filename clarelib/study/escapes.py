"""The hub's AG News and Yelp are full of backslashes, and each data set means something else by them."""

import re

_YELP_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\""|\\[nrt"/\\]')


def ag_news(text: str) -> str:
    """A backslash is a line break, unless it guards a dollar sign."""
    return text.replace("\\$", "$").replace("\\", " ")


def yelp(text: str) -> str:
    """JSON's escapes, in which a quotation mark may also be doubled, as in the CSV file that they came from."""

    def decode(escape: re.Match[str]) -> str:
        spelt = escape[0]
        if spelt[1] == "u":
            return bytes.fromhex(spelt.replace("\\u", "")).decode("utf-16-be", errors="replace")
        return " " if spelt[1] in "nrt" else spelt[1]

    return _YELP_ESCAPE.sub(decode, text)


def first_release(text: str) -> str:
    """One wrong rule for every data set, kept only to find the rows of the exports that were made with it."""
    return text.replace('\\"', '"').replace("\\$", "$").replace("\\n", " ").replace("\\", " ")


BY_DATASET = {"ag_news": ag_news, "yelp": yelp}
