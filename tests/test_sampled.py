"""The cheap search that makes Table 8's rows."""

import pytest
import stubs
from stored_outputs import definitions


class ExactSketches(stubs.Models):
    def sketch(self, places):
        return self.fill([mask for _, *mask in places])


@pytest.mark.parametrize("text", stubs.TEXTS)
def test_with_nothing_left_out_it_is_algorithm_1(text):
    sampled = definitions("06")
    sampled.update(MASKS=1000, SHORTLISTED=1000)
    ours = stubs.attack(text, method=sampled["clare_sampled"], models=ExactSketches())
    plain = stubs.attack(text, method="clare")
    assert (ours.stop, ours.edits) == (plain.stop, plain.edits)


def test_it_fills_only_a_sample_of_the_masks_which_the_seed_decides():
    sampled = definitions("06")

    def filled(seed):
        models = ExactSketches()
        text = " ".join(stubs.TEXTS[::2])
        stubs.attack(text, stubs.needs(9), sampled["clare_sampled"], models=models, seed=seed)
        return models.filled

    assert len(filled(0)) == sampled["MASKS"]
    assert filled(0) == filled(0) != filled(1)
