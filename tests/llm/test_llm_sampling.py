"""The samplers and the penalties."""

import numpy as np
import pytest
from support import assert_strictly_close, plugin
from support.llm import on_tvm
from support.llm_driver import builtin, call_all

import pyruntime as rt


def call(name, *arguments):
    return builtin(rt, name)(*arguments)


def softmax(logits):
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def random_calls():
    random = np.random.default_rng(0)
    for size in [1, 2, 7, 300, 5000] * 30 + [49152] * 4:
        # Without ties, which TVM breaks in no fixed way.
        spread = random.choice([0.3, 3, 12])
        logits = random.permutation(np.unique(random.normal(0, spread, size).astype("float32")))
        logits = logits.reshape(1, 1, -1)
        for _ in range(4 if size < 10000 else 12):
            top_p = float(random.choice([0, 0.1, 0.5, 0.9, 0.95, 1]))
            temperature = float(random.choice([0, 0.3, 0.7, 1, 2]))
            yield "sample_top_p_from_logits", logits, temperature, top_p, random.random()
            yield "sample_top_p_from_prob", softmax(logits), top_p, random.random()
        seen = random.integers(0, logits.size, 9, "int32")
        counts = random.integers(1, 5, 9, "int32")
        yield "apply_repetition_penalty", logits, seen, random.uniform(0.5, 2)
        yield "apply_presence_and_frequency_penalty", logits, seen, counts, 0.3, random.random()
        yield "apply_softmax_with_temperature", logits, random.uniform(0.5, 2)
        rows = np.stack([softmax(random.permutation(logits.ravel())) for _ in range(3)])
        yield "multinomial_from_uniform", rows, random.random((3, 1), "float32")


def test_each_gives_what_tvm_gives():
    calls = [*random_calls()]
    (expected,) = on_tvm(("call_all", calls))
    for (name, *_), ours, theirs in zip(calls, call_all(rt, calls), expected, strict=True):
        if name == "apply_softmax_with_temperature":  # TVM sums in another order
            assert_strictly_close(ours, theirs, 2e-6, 1e-38)
        else:
            np.testing.assert_array_equal(ours, theirs, name, strict=True)
    assert len({token for token in expected if isinstance(token, int)}) > 200


def test_tokens_are_chosen_in_proportion_within_the_top():
    logits = np.log(np.float32([0.1, 0.5, 0.05, 0.35]))
    uniforms = (np.arange(170) + 0.5) / 170
    tokens = [call("sample_top_p_from_logits", logits, 1, 0.8, uniform) for uniform in uniforms]
    assert np.bincount(tokens).tolist() == [0, 100, 0, 70]


def test_of_equal_tokens_the_lowest_comes_first():
    logits = np.float32([-np.inf, -0.0, 0, -np.inf, 0])
    assert call("sample_top_p_from_logits", logits, 0, 1, 0.9) == 1
    found = [call("sample_top_p_from_logits", logits, 1, 1, u) for u in (0, 0.5, 0.999999999)]
    assert found == [1, 2, 4]


def test_a_softmax_of_very_low_logits_is_still_one():
    logits = np.float32([-1000, -1000, -np.inf])
    call("apply_softmax_with_temperature", logits, 1)
    assert logits.tolist() == [0.5, 0.5, 0]


def test_logits_may_be_strided_or_on_another_device():
    rt.load(plugin("ext_dev"))
    values = np.float32([0.1, 9, 0.7, 9, 0.2, 9])[::2]
    for tensor in (values, rt.Tensor(values.copy()).to("ext_dev")):
        assert call("sample_top_p_from_logits", tensor, 0, 1, 0) == 1
        assert call("sample_top_p_from_prob", tensor, 1, 0.8) == 2


ROW, TOKENS = [1.0, 2, 3], np.int32([0, 1])


@pytest.mark.parametrize(
    ("name", "row", "arguments", "error", "message"),
    [
        ("sample_top_p_from_logits", [], (1, 1, 0), ValueError, "one row of logits, got 0"),
        ("sample_top_p_from_logits", 1, (1, 1, 0), ValueError, "one row of logits"),
        ("sample_top_p_from_logits", [ROW] * 2, (1, 1, 0), ValueError, "6 elements in rows of 3"),
        ("sample_top_p_from_logits", [1, np.nan], (0, 1, 0), ValueError, "token 1, got NaN"),
        ("sample_top_p_from_logits", [-np.inf], (1, 1, 0), ValueError, "finite, got -inf"),
        ("sample_top_p_from_logits", ROW, (-1, 1, 0), ValueError, "temperature of 0 or more"),
        ("sample_top_p_from_logits", ROW, (1, np.nan, 0), ValueError, "top_p <= 1, got nan"),
        ("sample_top_p_from_logits", ROW, (1, 1, 1), ValueError, "uniform < 1, got 1"),
        ("sample_top_p_from_prob", [0.5, -1], (1, 0), ValueError, "token 1, got -1"),
        ("sample_top_p_from_prob", [0, 0], (1, 0), ValueError, "only zeros"),
        ("multinomial_from_uniform", [ROW], (np.float32([0, 0]),), ValueError, "1 rows, got 2"),
        ("multinomial_from_uniform", [[]], (np.float32([0]),), ValueError, "above 0"),
        ("apply_repetition_penalty", ROW, (np.int32([0, 3]), 2), IndexError, "0 to 2, got 3"),
        ("apply_repetition_penalty", ROW, (np.int32([0, -1]), 2), IndexError, "got -1"),
        ("apply_repetition_penalty", ROW, (TOKENS, 0), ValueError, "penalty above 0, got 0"),
        ("apply_repetition_penalty", ROW, (np.int64([0]), 2), TypeError, "'tokens' expects"),
        (
            "apply_presence_and_frequency_penalty",
            ROW,
            (TOKENS, np.int32([1]), 1, 1),
            ValueError,
            "each of 2 tokens, got 1",
        ),
        ("apply_softmax_with_temperature", ROW, (0,), ValueError, "temperature above 0"),
        ("apply_softmax_with_temperature", [1, np.nan, 2], (1,), ValueError, "finite, got nan"),
    ],
)
def test_a_bad_call_changes_no_logit(name, row, arguments, error, message):
    logits = np.array(row, "float32")
    with pytest.raises(error, match=message):
        call(name, logits, *arguments)
    np.testing.assert_array_equal(logits, np.array(row, "float32"))


def test_tokens_that_a_penalty_would_overwrite_are_refused():
    logits = np.zeros(4, "float32")
    with pytest.raises(ValueError, match="share no memory"):
        call("apply_presence_and_frequency_penalty", logits, logits.view("int32")[:2], TOKENS, 1, 1)
