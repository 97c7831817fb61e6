"""The seconds that a step must take: the environment's own, and the update's matrix products at the core's peak."""

import functools
import json
import math
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from policygrad import runtime
from policygrad.algorithms.around_update import learn
from policygrad.algorithms.hyperparams import Schedules
from policygrad.inference.noise import draw_noise
from policygrad.training.planning.plan import Plan
from policygrad.training.trainer import Trainer

SIZE, REPEATS, ENV_STEPS = 256, 200, 1000


def peak_flops() -> float:
    chain, matrix = runtime.jit(lambda a: jax.lax.fori_loop(0, REPEATS, lambda _, x: x @ a, a)), jnp.eye(SIZE)
    return 2 * SIZE**3 * REPEATS / min(timeit.repeat(lambda: chain(matrix).block_until_ready(), number=1, repeat=5))


def flops(jaxpr: Any, branch_share: float) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            summed = (equation.invars[0].aval.shape[axis] for axis in equation.params["dimension_numbers"][0][0])
            total += 2 * equation.outvars[0].aval.size * math.prod(summed)
        times = {"scan": equation.params.get("length"), "cond": branch_share}.get(equation.primitive.name, 1)
        total += times * sum(flops(inner, branch_share) for inner in jaxprs_in_params(equation.params))
    return total


def update_flops(plan: Plan) -> float:
    with tempfile.TemporaryDirectory() as folder, Trainer.open(plan.create(Path(folder) / "run"), plan) as trainer:
        settings, state, rng = plan.settings, trainer.progress.state, np.random.default_rng(0)
        noise = draw_noise(rng, plan.task.actions, settings.rollout_steps, settings.num_envs)
        rollout = trainer.runner.collect(state.agent, trainer.progress.env_state, noise, rng).rollout
        if trainer.replay:
            trainer.replay.add(rollout, 0)
        replayed, hyper = trainer.replay and trainer.replay.sample(rng), Schedules.of(settings).at(np.float32(0))
        update = jax.make_jaxpr(functools.partial(learn, plan.algorithm))(
            state, rollout, replayed, jax.random.key(0), hyper
        )
        # SAC's actor steps in a branch, and PPO's only branch is seldom taken.
        return flops(update.jaxpr, 1 / getattr(plan.algorithm, "actor_every", math.inf))


def env_seconds(plan: Plan) -> float:
    env = plan.task.make()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(ENV_STEPS)]

    def play() -> None:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return min(timeit.repeat(play, number=1, repeat=3)) / ENV_STEPS


job = json.loads(sys.argv[1])
plan, peak = Plan.new(job["env"], job["settings"], preset="default"), peak_flops()
env = env_seconds(plan) if plan.backend == "gymnasium" else 0
print(json.dumps({"env": env, "arithmetic": update_flops(plan) / plan.settings.batch_size / peak, "flops": peak}))
