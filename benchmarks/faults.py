"""The planted faults, and the tasks that they are planted in."""

from typing import Any, NamedTuple

from benchmarks.common import INVENTORY, ROOT, own_task


class Fault(NamedTuple):
    name: str
    cause: str
    """The id that the doctor's first finding should have, or several that name the same cause."""
    settings: dict[str, Any]
    continuous_only: bool = False


RAW = {"normalize_rewards": False}
FAULTS = [
    Fault("actor_lr 0.1", "step_too_large", {"actor_lr": 0.1}),
    Fault("clip_range 10, 40 epochs", "step_too_large", {"clip_range": 10, "epochs": 40}),
    Fault("actor_lr 3e-6", "step_too_small", {"actor_lr": 3e-6}),
    Fault("max_grad_norm 1e-7", "step_too_small", {"max_grad_norm": 1e-7}),
    Fault("clip_range 0.002", "step_too_small", {"clip_range": 0.002}),
    Fault("entropy_coef 1", "too_random", {"entropy_coef": 1.0}),
    Fault("gamma 0.5", "short_horizon", {"gamma": 0.5}),
    Fault("lam 0", "bootstrap_bias", {"lam": 0}),
    Fault("critic_lr 1", "critic_diverges", {"critic_lr": 1.0}),
    Fault("critic_lr 1e-7", "critic_lags", {"critic_lr": 1e-7}),
    Fault("raw observations", "observation_scale", {"normalize_observations": False}),
    Fault("raw rewards", "reward_scale", RAW),
    Fault("raw rewards, joint clip", "actor_starved", RAW | {"joint_clip": True, "value_coef": 100}),
    Fault("fixed spread 0.01", "exploration_collapse", {"spread": "fixed", "initial_spread": 0.01}, True),
    Fault("initial_spread 20", "saturated_actions", {"initial_spread": 20}, True),
    Fault("a tenth of the steps", "still_improving no_better_than_random", {"steps": 0.1}),
    Fault("a2c, actor_lr 0.3", "step_too_large", {"algo": "a2c", "actor_lr": 0.3}),
    Fault("reinforce, actor_lr 1e-5", "step_too_small", {"algo": "reinforce", "actor_lr": 1e-5}),
]


def _in_sac(name: str, cause: str, **settings: Any) -> Fault:
    return Fault(name, cause, {"algo": "sac", **settings}, continuous_only=True)


SAC_FAULTS = [
    _in_sac("actor_lr 0.5", "step_too_large", actor_lr=0.5),
    _in_sac("critic_lr 1", "critic_diverges", critic_lr=1.0),
    _in_sac("both rates 0.2", "step_too_large critic_diverges", actor_lr=0.2, critic_lr=0.2),
    _in_sac("actor_lr 2e-5", "step_too_small", actor_lr=2e-5),
    _in_sac("critic_lr 3e-5", "critic_lags", critic_lr=3e-5),
    _in_sac("both rates 1e-4", "step_too_small critic_lags", actor_lr=1e-4, critic_lr=1e-4),
    _in_sac("gradient_steps 2", "too_few_gradient_steps", gradient_steps=2),
    _in_sac("initial_temperature 3", "temperature_runs_away", initial_temperature=3),
    _in_sac("target_entropy 1", "temperature_runs_away", target_entropy=1),
    _in_sac("target_entropy -10", "temperature_collapses", target_entropy=-10),
    _in_sac("gamma 0.6", "short_horizon", gamma=0.6),
    _in_sac("gamma 1", "values_outgrow_returns", gamma=1),
    _in_sac("replay_size 150", "replay_too_small", replay_size=150),
    _in_sac("minibatch_size 4", "minibatch_too_small", minibatch_size=4),
    _in_sac("target_rate 3e-4", "target_lags", target_rate=3e-4),
    _in_sac("no batch_norm, no target network", "values_outgrow_returns", batch_norm=False),
    _in_sac("n_steps 25", "stale_returns", n_steps=25),
    _in_sac("raw observations", "observation_scale", normalize_observations=False),
    _in_sac("raw rewards", "reward_scale", normalize_rewards=False),
    _in_sac("warmup_steps 3,500", "long_warmup", warmup_steps=3500),
    _in_sac("a tenth of the steps", "still_improving no_better_than_random", steps=0.1),
]
# A sixth of the defaults' arithmetic, which is plenty for tiny tasks.
SMALL_SAC = {"hidden": (32, 32), "minibatch_size": 64}


class Task(NamedTuple):
    env: str
    steps: int
    continuous: bool = False


TUNING = [
    Task("CartPole-v1", 60_000),
    Task("Pendulum-v1", 100_000, continuous=True),
    Task(INVENTORY, 60_000),
    Task("policygrad/DelayedReward-v0", 80_000),
    Task("Acrobot-v1", 100_000),
    Task(own_task("Docking"), 80_000, continuous=True),
    Task("InvertedPendulum-v5", 40_000, continuous=True),
    Task("FrozenLake-v1", 60_000),
    Task("MountainCar-v0", 100_000),
    Task("policygrad/NoisyReward-v0", 50_000),
    Task(f"{ROOT}/examples/tank.py:Tank", 40_000, continuous=True),
    Task("Reacher-v5", 40_000, continuous=True),
    Task(own_task("NoisyCartPole"), 80_000),
    Task(own_task("DelayedPendulum"), 120_000, continuous=True),
    Task("InvertedDoublePendulum-v5", 50_000, continuous=True),
    Task("Taxi-v4", 30_000),
]
HELD_OUT = [
    Task(f"{ROOT}/benchmarks/held_out.py:Crane", 40_000, continuous=True),
    Task(f"{ROOT}/benchmarks/held_out.py:Junction", 30_000),
    Task(f"{ROOT}/benchmarks/held_out.py:Fishery", 30_000, continuous=True),
    Task(f"{ROOT}/benchmarks/held_out.py:Goalkeeper", 40_000),
]
SAC_TUNING = [
    Task(f"{ROOT}/benchmarks/replay_tasks.py:{name}", 4000, continuous=True)
    for name in ("Slider", "Balance", "Kiln", "Orchard", "Berth", "Swing")
]
SAC_HELD_OUT = [
    Task(f"{ROOT}/benchmarks/replay_held_out.py:{name}", 4000, continuous=True)
    for name in ("Shower", "Tray", "Ferry", "Mill")
]


def healthy(task: Task, algo: str = "ppo") -> dict[str, Any]:
    """The defaults, with the longer training that one gradient step per batch needs."""
    factor = {"reinforce": 4, "a2c": 3, "dqn": 0.5}.get(algo, 1)
    return {"algo": algo, "steps": int(task.steps * factor)} | (SMALL_SAC if algo == "sac" else {})


def planted(task: Task, fault: Fault) -> dict[str, Any]:
    settings = healthy(task, fault.settings.get("algo", "ppo"))
    return settings | fault.settings | {"steps": int(settings["steps"] * fault.settings.get("steps", 1))}
