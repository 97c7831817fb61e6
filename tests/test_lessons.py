"""Each lesson reaches the verdict that its data bear out."""

import pytest
from PIL import Image

import policygrad
from policygrad.experiments.lessons import LESSONS, buggy_trainer, gradients, reinforce, settings
from policygrad.experiments.lessons.common import LessonResult

pytestmark = pytest.mark.slow

# Effects so large that a few real runs show them: the seeds, and what the verdict must say.
CLEAR = {
    "baseline": (3, ["cuts variance holds"]),
    "lambda": (3, ["more variance holds. From GAE 0", "more variance holds. Policy by policy"]),
    "gamma": (3, ["a horizon of 2 does worse than one of 20 holds"]),
    "spread": (3, ["fixed at 0.01, the claim holds"]),
    "stop-gradient": (6, ["the critic is further off holds"]),
}
FEW, MANY = [300, 320, 340], [2500, 2600, 2700]
# Effects that take a dozen long runs to show. Here the lesson gets its arms' episodes to success.
RACES = [
    ("convergence", [MANY, FEW], ["converges sooner holds", "the 2,000 holds", "the 500 holds"]),
    ("convergence", [FEW, MANY], ["converges sooner is wrong", "the 2,000 is wrong", "the 500 is optimistic"]),
    ("baseline-lr", [FEW, FEW, MANY], ["The claim holds"]),
    ("baseline-lr", [MANY, FEW, FEW], ["The claim is wrong", "slower needs a median of 2,600"]),
    ("standardise", [MANY, FEW], ["The claim holds: a median of 320 episodes against 2,600"]),
    ("standardise", [FEW, FEW], ["is not borne out"]),
]


def taught(name, seeds=3):
    result = policygrad.run_lesson(name, seeds=seeds, jobs=1)
    assert len({len(row) for row in result["table"]}) == 1
    assert Image.open(result["plot"]).width > 500
    return result


def test_every_lesson_is_tested():
    assert LESSONS.keys() == {*CLEAR, *(race[0] for race in RACES), "trace", "families"}


@pytest.mark.parametrize(
    "name", [name if name == "lambda" else pytest.param(name, marks=pytest.mark.scores) for name in CLEAR]
)
def test_a_clear_effect_is_found(name, monkeypatch):
    monkeypatch.setattr(gradients, "EPISODES", 100)
    seeds, phrases = CLEAR[name]
    verdict = taught(name, seeds)["verdict"]
    assert all(phrase in verdict for phrase in phrases), verdict


@pytest.mark.parametrize(("name", "episodes", "phrases"), RACES)
def test_the_verdict_follows_the_race(name, episodes, phrases, monkeypatch):
    monkeypatch.setattr(reinforce, "_race", lambda runner, arms: (dict(zip(arms, episodes)), LessonResult("", [], [])))
    verdict = LESSONS[name](None).verdict
    assert all(phrase in verdict for phrase in phrases), verdict


def test_a_race_counts_the_episodes_of_real_runs(monkeypatch):
    monkeypatch.setattr(reinforce, "SOLVED", 40)
    for _, median, fewest, most, solved in taught("standardise")["table"][1:]:
        assert (20 <= fewest <= median <= most < 500, solved) == (True, "3 of 3")


@pytest.mark.scores
def test_a_trace_across_episodes_slows_learning():
    sound, buggy = (
        sum(buggy_trainer.train(bug, seed).curve[1].mean() for seed in range(8))
        for bug in ("sound", "trace crosses episodes")
    )
    assert buggy < 0.97 * sound


@pytest.mark.scores
def test_the_families_verdict_follows_their_steps(monkeypatch):
    steps = {"reinforce": 9000, "a2c": 5000, "ppo": 1000, "trpo": 2000, "dqn": 3000}
    each_seed = (steps[algo] + 10 * seed for algo in settings.FAMILIES for seed in range(3))
    monkeypatch.setattr(settings, "FAMILY_STEPS", 1000)
    monkeypatch.setattr(settings, "_steps_to", lambda level, history: next(each_seed))
    verdict = taught("families")["verdict"]
    assert all(words in verdict for words in ("than REINFORCE holds", "than A2C holds", "than PPO is wrong")), verdict
