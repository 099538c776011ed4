"""One row's model of how far an edit lowers the gold label's log-odds, learnt from the victim's answers alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The prior variance of each effect: of any edit, of its mask, of its new word, and of that word at that mask.
SHARED, MASK, WORD, MASK_AND_WORD, NOISE = 0.05, 0.3, 0.5, 0.4, 0.05
# Raising word cosines to a power keeps unrelated words, at about 0.3, from informing each other.
WORD_SHARPNESS = 2
# How much wider the prior is for a word that echoes the other text of a pair, or negates.
SALIENCE = 1.5
CAPACITY = 800


class Surrogate:
    """A Gaussian process over a fixed pool of candidates, updated one answer at a time."""

    def __init__(
        self, masks: Sequence[int], words: Sequence[int], vectors: NDArray[np.float32], salience: NDArray[np.float32]
    ) -> None:
        """`masks` and `words` number each candidate's; `vectors` and `salience` (0 to 1) describe each word."""
        self.masks, self.words, self.vectors = np.array(masks), np.array(words), vectors
        self.widths = 1 + SALIENCE * salience
        self.mean = np.zeros(len(masks))
        self.variance = SHARED + MASK + (WORD + MASK_AND_WORD) * self.widths[self.words].astype(float) ** 2
        self.factors = np.zeros((CAPACITY, len(masks)), dtype=np.float32)
        self.seen = 0
        self.surprise = 0.0

    def observe(self, candidate: int, drop: float) -> None:
        if self.seen == CAPACITY:
            return
        word = self.words[candidate]
        # einsum keeps these small products off the BLAS threads, which would fight the models' for the cores.
        cosines = np.einsum("wd,d->w", self.vectors, self.vectors[word])
        alike = (cosines**WORD_SHARPNESS * self.widths * self.widths[word])[self.words]
        prior = SHARED + WORD * alike + (self.masks == self.masks[candidate]) * (MASK + MASK_AND_WORD * alike)
        known = self.factors[: self.seen]
        spread = np.sqrt(max(self.variance[candidate], 0) + NOISE)
        factor = (prior - np.einsum("s,sc->c", known[:, candidate], known)) / spread
        residual = (drop - self.mean[candidate]) / spread
        self.mean += factor * residual
        self.variance -= factor**2
        self.factors[self.seen] = factor
        self.seen += 1
        self.surprise += residual**2

    def upper_bound(self, optimism: float) -> NDArray[np.float64]:
        """The drops' scale differs a thousandfold between rows, so it is estimated from the residuals."""
        scale = np.sqrt(self.surprise / self.seen) if self.surprise else 1.0
        return np.asarray(self.mean + optimism * scale * np.sqrt(self.variance.clip(0)))
