"""One row's model of how far an edit lowers the gold label's log-odds.

It is a Gaussian process, learnt from the victim's answers alone. Two candidates are expected to do
alike if they fill the same mask, or if their words are near in meaning. So one answer teaches
something about hundreds of candidates that were never asked about.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# A drop is taken to be a sum of effects, with these variances before anything is known.
SHARED = 0.05  # of making any edit
MASK = 0.3  # of its mask
WORD = 0.5  # of its new word
MEANING = 0.3  # of the direction in which that word's vector points
MASK_AND_WORD = 0.4  # of that word at that mask
NOISE = 0.05
# Raising cosines to this power keeps unrelated words, at about 0.3, from informing each other.
WORD_SHARPNESS = 2
# How much more a salient word may do than another.
SALIENCE = 1.5
# The most answers that are learnt from.
CAPACITY = 800


class Surrogate:
    def __init__(
        self,
        masks: Sequence[int],
        words: Sequence[int],
        vectors: NDArray[np.float32],
        salience: NDArray[np.float32],
        hunches: NDArray[np.float32],
    ) -> None:
        """`masks` and `words` number each candidate's. The next two describe each word.

        `hunches` guess each candidate's drop before any answer, in units of a usual drop.
        """
        self.masks = np.array(masks)  # (candidates,)
        self.words = np.array(words)  # (candidates,)
        self.vectors = vectors  # (words, size)
        self.widths = 1 + SALIENCE * salience  # (words,)

        # What is believed of each candidate's drop.
        self.mean = np.zeros(len(masks))
        self.hunches = hunches.astype(float)  # they fade as answers explain them
        word_variance = (WORD + MEANING + MASK_AND_WORD) * self.widths[self.words].astype(
            float
        ) ** 2
        self.variance = SHARED + MASK + word_variance

        # Each answer adds a row of a Cholesky factor, so no matrix is ever inverted.
        self.factors = np.zeros((CAPACITY, len(masks)), dtype=np.float32)
        self.seen = 0
        self.surprise = 0.0  # the sum of the squared residuals

    def observe(self, candidate: int, drop: float) -> None:
        if self.seen == CAPACITY:
            return
        # Its covariance with every candidate, less what earlier answers have explained.
        # einsum keeps these small products off the BLAS threads, which the models need.
        known = self.factors[: self.seen]  # (answers, candidates)
        explained = np.einsum("s,sc->c", known[:, candidate], known)
        covariance = self._prior_covariance(candidate) - explained  # (candidates,)

        spread = np.sqrt(max(self.variance[candidate], 0) + NOISE)
        factor = covariance / spread
        residual = (drop - self.mean[candidate]) / spread
        self.mean += factor * residual
        self.hunches -= factor * self.hunches[candidate] / spread
        self.variance -= factor**2
        self.factors[self.seen] = factor
        self.seen += 1
        self.surprise += residual**2

    def _prior_covariance(self, candidate: int) -> NDArray[np.float64]:
        word = self.words[candidate]
        cosines = np.einsum("wd,d->w", self.vectors, self.vectors[word])  # (words,)
        widths = self.widths * self.widths[word]
        likeness = (cosines**WORD_SHARPNESS * widths)[self.words]  # (candidates,)
        anywhere = SHARED + WORD * likeness + MEANING * (cosines * widths)[self.words]
        same_mask = self.masks == self.masks[candidate]  # (candidates,)
        return np.asarray(anywhere + same_mask * (MASK + MASK_AND_WORD * likeness))

    def upper_bound(self, optimism: float) -> NDArray[np.float64]:
        """Each candidate's expected drop, plus `optimism` standard deviations."""
        # The size of the drops differs a thousandfold between rows, so the residuals set the scale.
        scale = np.sqrt(self.surprise / self.seen) if self.surprise else 1.0
        hoped = self.hunches + optimism * np.sqrt(self.variance.clip(0))
        return np.asarray(self.mean + scale * hoped)
