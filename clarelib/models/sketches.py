"""Sketches: what a masked language model would see at each mask, for a fraction of the work.

Filling a mask exactly runs the whole text again. But a mask changes little beyond its neighbours.
So the text is run once, and beside it runs a *patch* for each mask: the mask with a few tokens on
either side. A patch attends to itself, and to the text outside the stretch that it stands for.

    text:      I  found  the  soup   very   good  and  cheap  for  its  size  .
    a patch:      found  the  soup  [MASK]  good  and  cheap
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from clarelib.models.hardware import DTYPES
from clarelib.models.packed import PackedEncoder
from clarelib.models.runner import read_ids

PATCHES_ATTENDING_TOGETHER = 8


class Patch(NamedTuple):
    """The tokens `ids` stand for the text's `start:end`."""

    start: int
    end: int
    ids: str
    mask: int  # its place in `ids`


def states_at_masks(encoder: PackedEncoder, text: str, patches: Sequence[Patch]) -> Tensor:
    """(patches, width): each mask's last hidden state. The `text` is given as token ids."""
    # The text and its patches lie end to end, as one input. The text is part 0.
    positions = list(range(len(text)))
    covers = [(0, 0, 0)] * len(text)  # for each token: its part, and the stretch hidden from it
    firsts = []  # of each patch
    for part, patch in enumerate(patches, 1):
        firsts.append(len(positions))
        positions += range(patch.start, patch.start + len(patch.ids))
        covers += [(part, patch.start, patch.end)] * len(patch.ids)

    send = encoder.runner.send
    ids = send(read_ids(text + "".join(patch.ids for patch in patches))).long()  # (tokens,)
    masks = send([first + patch.mask for first, patch in zip(firsts, patches, strict=True)])
    sees = _who_sees_whom(*send(covers).T)  # (attending, attended)
    borders = [*firsts[::PATCHES_ATTENDING_TOGETHER], len(positions)]
    hidden = encoder.embed(ids, torch.zeros_like(ids), send(positions) + encoder.first_position)
    hidden = hidden.to(DTYPES[encoder.runner.precision])  # (tokens, width)

    def by_head(projected: Tensor) -> Tensor:
        """From (tokens, parts * width) to (parts, 1, heads, tokens, head size)."""
        split = projected.unflatten(1, (-1, 1, encoder.heads, encoder.head_size))
        return split.permute(1, 2, 3, 0, 4)

    for layer in encoder.layers:
        if layer.is_last:
            key, value = by_head(layer.project(hidden))
            hidden = hidden[masks]
            [query] = by_head(layer.query(hidden))
            attended = scaled_dot_product_attention(query, key, value, sees[masks])
        else:
            query, key, value = by_head(layer.project(hidden))
            attended = _attend_in_groups(borders, sees, query, key, value)
        hidden = layer.finish(hidden, attended[0].transpose(0, 1).flatten(1))
    return hidden.float()


def _who_sees_whom(parts: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    tokens = torch.arange(len(parts), device=parts.device)
    is_hidden = (starts[:, None] <= tokens) & (tokens < ends[:, None])
    in_own_part = parts[:, None] == parts
    return in_own_part | ((parts == 0) & ~is_hidden)


def _attend_in_groups(
    borders: Sequence[int], sees: Tensor, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    """No patch sees another, so a few at a time are set against the text and themselves."""
    text = slice(0, borders[0])
    attended = [scaled_dot_product_attention(query[:, :, text], key[:, :, text], value[:, :, text])]
    for start, end in pairwise(borders):
        own = slice(start, end)
        keys = torch.cat([key[:, :, text], key[:, :, own]], dim=2)
        values = torch.cat([value[:, :, text], value[:, :, own]], dim=2)
        seen = torch.cat([sees[own, text], sees[own, own]], dim=1)
        attended.append(scaled_dot_product_attention(query[:, :, own], keys, values, seen))
    return torch.cat(attended, dim=2)
