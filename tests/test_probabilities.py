"""`probabilities` is the distribution that `act(greedy=False)` draws from."""

import json

import jax
import numpy as np
import pytest
from gymnasium import spaces
from helpers import TESTS

import policygrad
from policygrad import BadInput, Policy
from policygrad.inference.noise import DISCRETE_NOISE
from policygrad.jax_to_graph.tracer import trace
from policygrad.spaces.actions import DISCRETE, ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR, ObservationSpec

STORED = TESTS / "stored"
DRAWS = 2000


def gumbel_max(logits, noise):
    return (logits + noise).argmax(axis=2)


def observed_logits(choose=gumbel_max, **fields):
    """A policy with the actions 5, 6 and 7, whose logits are its observation."""
    actions = ActionSpec(spaces.Discrete(3, start=5))

    def act(_, inputs):
        logits = jax.numpy.where(inputs[MASK], inputs[VECTOR][:, None], -1e30)
        return {DISCRETE: choose(logits, inputs[DISCRETE_NOISE])}

    inputs = {VECTOR: np.zeros(3, np.float32), MASK: actions.all_legal, DISCRETE_NOISE: np.zeros((1, 3), np.float32)}
    return Policy(ObservationSpec(spaces.Box(-9, 9, (3,))), actions, trace(act, {}, inputs), {}, np.zeros(3), **fields)


@pytest.mark.parametrize(
    ("epsilon", "mask", "expected"),
    [
        (None, None, [0.1, 0.2, 0.7]),
        (None, [1, 1, 0], [1 / 3, 2 / 3, 0]),
        (0.3, None, [0.1, 0.1, 0.8]),
        (0.3, [1, 1, 0], [0.15, 0.85, 0]),
        (0.0, None, [0, 0, 1]),
    ],
)
def test_known_answers(epsilon, mask, expected):
    policy, observation = observed_logits(epsilon=epsilon), np.log([1, 2, 7])
    np.testing.assert_allclose(policy.probabilities(observation, mask), expected, rtol=1e-6)
    policy.seed(0)
    actions = policy.act_batch([observation] * DRAWS, greedy=False, action_mask=mask and [mask] * DRAWS)
    np.testing.assert_allclose(np.bincount(actions - 5, minlength=3) / DRAWS, expected, atol=0.04)


@pytest.mark.parametrize("logits", [[0.3, -1.2, 2], [900, 901, -900]])
def test_it_is_jaxs_softmax(logits):
    np.testing.assert_allclose(observed_logits().probabilities(logits), jax.nn.softmax(np.float32(logits)), rtol=1e-5)


def first_step(run):
    step = json.loads((run / "expected.jsonl").read_text().splitlines()[0])
    return step["observation"], step["action_mask"]


@pytest.mark.parametrize("run", sorted(STORED.glob("format-*/*")), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_every_stored_run(run):
    policy, (observation, mask) = policygrad.load(run), first_step(run)
    if not isinstance(policy.action_space, spaces.Discrete):
        with pytest.raises(BadInput, match=r"needs a Discrete action.*greedy=False"):
            policy.start().probabilities(observation, mask)
        return
    shares = policy.start().probabilities(observation, mask)
    assert shares.sum() == pytest.approx(1, abs=1e-12)
    policy.seed(0)
    actions = policy.start().act_batch([observation] * DRAWS, greedy=False, action_mask=mask and [mask] * DRAWS)
    counts = np.bincount(actions - policy.action_space.start, minlength=policy.action_space.n)
    assert (abs(counts - DRAWS * shares) <= 4 * np.sqrt(DRAWS * shares * (1 - shares))).all()


def test_it_reads_the_memory_and_leaves_it():
    run = STORED / "format-2/gru"
    actor, (observation, mask) = policygrad.load(run).start(), first_step(run)
    at_first = actor.probabilities(observation, mask)
    assert np.array_equal(actor.probabilities(observation, mask), at_first)
    actor.act(observation, action_mask=mask)
    assert not np.array_equal(actor.probabilities(observation, mask), at_first)
    with pytest.raises(BadInput, match=r"policy\.start"):
        policygrad.load(run).probabilities(observation, mask)


def test_a_policy_that_trained_with_masks_needs_one():
    with pytest.raises(BadInput, match="action_mask="):
        observed_logits(uses_masks=True).probabilities([0, 0, 0])


def test_an_algorithm_that_chooses_in_another_way_is_refused():
    with pytest.raises(BadInput, match="probabilities are unknown"):
        observed_logits(lambda logits, noise: gumbel_max(logits, 2 * noise)).probabilities([0, 0, 0])
