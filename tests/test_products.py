"""The fast products, against torch's own."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from clarelib.models.linear import make_linear


@given(count=st.integers(1, 300), precision=st.sampled_from(["fp32", "int8"]))
def test_a_product_is_the_plain_one_for_any_count_of_tokens(count, precision):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(5, 16), torch.randn(5), torch.randn(count, 16)
    found = make_linear(weight, bias, precision)(inputs)
    tolerance = {"atol": 0.3, "rtol": 0} if precision == "int8" else {}
    torch.testing.assert_close(found, torch.nn.functional.linear(inputs, weight, bias), **tolerance)
