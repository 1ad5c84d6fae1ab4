"""Seeded schedules of calls give what TVM's own VM and KV cache give."""

import random
from collections import Counter

import numpy as np
import pytest
from chat.building import build
from support import assert_strictly_close
from support.llm import on_tvm
from support.llm_driver import LOCAL_WINDOW, PAGE, VOCABULARY, Model, play

import pyruntime as rt

MOST_SEQUENCES, MOST_MEMBERS, CHUNK, LONGEST = 6, 4, 96, 150
SEEDS = range(8)
KINDS = {
    "plain": {},
    "windows": {"windows": 1},
    # Its pages are enough only if each window gives some back in the step that needs more.
    "tight": {"windows": 1, "batch": 1, "capacity": 32},
    "local_layer": {"layer_kinds": (3, 0)},
    "shared_keys": {},
    "late_rope": {"layer_kinds": (0, 0), "rope_mode": 2},
}


class Writer:
    """Writes a random schedule. It knows the sequences only as far as it must to keep it valid."""

    def __init__(self, kind, seed):
        self.kind = kind
        self.random = random.Random(f"{kind}{seed}")
        self.calls = []
        self.lengths = {}
        self.windows = {}  # and the sinks
        self.next_id = 0

    def position(self, most):
        """Often at the edge of a page, or at the end."""
        anywhere = self.random.randint(0, most)
        return self.random.choice([anywhere, anywhere, anywhere // PAGE * PAGE, most])

    def new_id(self):
        self.next_id += 1
        return self.next_id * 7 % 1009

    def add(self, _):
        if len(self.lengths) < MOST_SEQUENCES:
            id_ = self.new_id()
            self.calls.append(("add_sequence", id_))
            self.lengths[id_] = 0

    def remove(self, id_):
        self.calls.append(("remove_sequence", id_))
        del self.lengths[id_]

    def fork(self, id_):
        # TVM gives a local layer a window for each part of a forked sequence.
        if len(self.lengths) == MOST_SEQUENCES or self.kind == "local_layer":
            return
        _, sinks = self.windows.get(id_, (0, LONGEST))
        position = self.position(min(self.lengths[id_], sinks))
        child = self.new_id()
        at_end = position == self.lengths[id_] and self.random.random() < 0.5
        self.calls.append(("fork_sequence", id_, child, -1 if at_end else position))
        self.lengths[child] = position

    def pop(self, id_):
        if id_ not in self.windows:  # where TVM frees pages that it still reads
            length = self.position(self.lengths[id_])
            self.calls.append(("popn", id_, self.lengths[id_] - length))
            self.lengths[id_] = length

    def slide(self, id_):
        if self.kind == "windows" and id_ not in self.windows:
            # A fork's whole pages are sinks too, and must fit.
            window = self.lengths[id_] // PAGE * PAGE + self.random.randint(1, 40)
            self.enable(id_, window)

    def enable(self, id_, window):
        sinks = self.position(window - 1) if self.random.random() < 0.8 else 0
        self.calls.append(("enable_sliding_window_for_seq", id_, window, sinks))
        self.windows[id_] = window, sinks

    def read(self, id_):
        if self.kind != "local_layer":  # which TVM cannot read
            self.calls.append(("contents", id_))

    def step(self, most):
        ids = [id_ for id_, length in self.lengths.items() if length < LONGEST]
        ids = self.random.sample(ids, min(len(ids), self.random.randint(1, MOST_MEMBERS)))
        batch = {}
        for id_ in ids:
            count = self.random.randint(1, min(most, CHUNK // len(ids)))
            batch[id_] = self.random.choices(range(VOCABULARY), k=count)
            window, _ = self.windows.get(id_, (2 * LONGEST, 0))
            self.lengths[id_] = min(self.lengths[id_] + count, window)
        if batch and self.kind == "shared_keys":
            self.calls.append(("shared_step", batch, len(self.calls)))
        elif batch:
            self.calls.append(("sampled_step", batch, self.random.random()))

    def prefill(self, _):
        most = self.random.choice([8, 40, CHUNK])
        self.step(min(most, LOCAL_WINDOW - 1) if self.kind == "local_layer" else most)

    def decode(self, _):
        self.step(1)

    def schedule(self):
        moves = [self.prefill, self.decode] * 3 + [self.read]
        self.add(None)
        if self.kind == "tight":
            self.enable(*self.lengths, 32)
        else:
            moves += [self.add, self.remove, self.fork, self.fork, self.pop, self.pop, self.slide]
        for _ in range(60):
            move = self.random.choice(moves) if self.lengths else self.add
            move(self.random.choice([*self.lengths] or [None]))
        for id_ in [*self.lengths]:
            self.read(id_)
            self.remove(id_)
        return KINDS[self.kind], self.calls


SCHEDULES = {(kind, seed): Writer(kind, seed).schedule() for kind in KINDS for seed in SEEDS}


@pytest.fixture(scope="module")
def expected(tiny):
    return on_tvm(("play_all", tiny.library, tiny.weights, SCHEDULES))[0]


def assert_same(ours, theirs, where):
    """TVM sums a forked sequence's attention in parts, so floats differ in their last bits."""
    if isinstance(theirs, tuple | list):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, where)
    elif isinstance(theirs, np.ndarray):
        assert np.isfinite(theirs).all()
        assert_strictly_close(ours, theirs, 0, 2e-4, where)
    else:
        assert ours == theirs, where


def check(model, key, expected):
    options, calls = SCHEDULES[key]
    found = play(model, options, calls)
    for index, (call, ours, theirs) in enumerate(zip(calls, found, expected[key], strict=True)):
        assert_same(ours, theirs, f"call {index}: {call}")
    assert found[-1][-1], "the cache is empty at the end"


@pytest.mark.parametrize(("kind", "seed"), SCHEDULES)
def test_a_schedule_gives_tvms_logits_tokens_keys_and_figures(
    model, expected, kind, seed, no_leaks
):
    check(model, (kind, seed), expected)


def test_the_examples_fast_kernels_give_the_same(expected):
    fast = build("tiny")
    model = Model(rt, fast.library, fast.weights)
    for seed in SEEDS:
        check(model, ("plain", seed), expected)


def test_the_schedules_make_every_call_often():
    counts = Counter(call[0] for _, calls in SCHEDULES.values() for call in calls)
    assert len(counts) == 8
    assert min(counts.values()) >= 20
