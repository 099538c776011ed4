"""The fast products, forward and backward, against torch's and peft's own."""

import copy

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from clare_study.lora import multiply_fast, with_adapter
from clarelib.models.linear import make_linear


@given(count=st.integers(1, 300), precision=st.sampled_from(["fp32", "int8"]))
def test_a_product_is_the_plain_one_for_any_count_of_tokens(count, precision):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(5, 16), torch.randn(5), torch.randn(count, 16)
    found = make_linear(weight, bias, precision)(inputs)
    tolerance = {"atol": 0.3, "rtol": 0} if precision == "int8" else {}
    torch.testing.assert_close(found, torch.nn.functional.linear(inputs, weight, bias), **tolerance)


def gradients_by_peft_and_by_us(precision):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=2, **sizes)
    plain = with_adapter(transformers.BertForSequenceClassification(config), rank=4)
    for weight in plain.parameters():  # an adapter begins at zero, which would hide a fault
        weight.data += 0.1 * torch.randn_like(weight)
    fast = copy.deepcopy(plain)
    multiply_fast(fast, precision, sample=torch.randint(50, (3, 7)))

    ids = torch.randint(50, (3, 7))
    for model in (plain, fast):
        model(input_ids=ids, labels=torch.tensor([0, 1, 1])).loss.backward()
    return [
        {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}
        for model in (plain, fast)
    ]


@pytest.mark.slow
def test_an_adapters_fast_layers_give_pefts_own_gradients():
    expected, found = gradients_by_peft_and_by_us("fp32")
    assert any("lora_A" in name and gradient.any() for name, gradient in expected.items())
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.slow
def test_in_int8_each_of_an_adapters_gradients_is_near_pefts():
    expected, found = gradients_by_peft_and_by_us("int8")
    for name in filter(lambda name: "lora_" in name, expected):
        error = (found[name] - expected[name]).norm() / expected[name].norm()
        assert 0 < error < 0.1, name
