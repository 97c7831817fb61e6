"""The shapes that the speed benchmark times, and whom it times them against."""

from typing import Any, NamedTuple

from benchmarks.common import ROOT

CASES, OWN = ROOT / "tests/cases/shapes.py", ROOT / "benchmarks/speed_tasks.py"
OTHERS = ROOT / "benchmarks/shape_tasks.py"


class Shape(NamedTuple):
    env: str
    settings: dict[str, Any]
    steps: dict[str, int]
    """What each contender trains for in one round, which takes a second or two. Ours includes its checkpoints."""


def ppo(num_envs: int = 8, rollout_steps: int = 128, minibatch_size: int = 256, **others: Any) -> dict[str, Any]:
    batch = {"num_envs": num_envs, "rollout_steps": rollout_steps, "minibatch_size": minibatch_size, "epochs": 4}
    return batch | {"hidden": [64, 64], "activation": "tanh", "backend": "gymnasium"} | others


def thousands(**contenders: int) -> dict[str, int]:
    return {name: 1024 * count for name, count in contenders.items()}


FEW_LARGE, MANY_SMALL = ppo(16), ppo(1, 2048, 64, epochs=10)
COMPILED = {"backend": "compiled"}
SAC = {
    "algo": "sac",
    "num_envs": 1,
    "minibatch_size": 256,
    "hidden": [64, 64],
    "warmup_steps": 100,
    "backend": "gymnasium",
}
SHAPES = {
    "compiled CartPole, 16 x 128": Shape("CartPole-v1", FEW_LARGE | COMPILED, thousands(policygrad=800, rejax=200)),
    "compiled CartPole, 1 x 2048": Shape("CartPole-v1", MANY_SMALL | COMPILED, thousands(policygrad=240, rejax=80)),
    "Python CartPole, 16 x 128": Shape("CartPole-v1", FEW_LARGE, thousands(policygrad=120, sb3=12, sbx=16)),
    "Python CartPole, 1 x 2048": Shape("CartPole-v1", MANY_SMALL, thousands(policygrad=48, sb3=2, sbx=4)),
    "Taxi": Shape("Taxi-v4", ppo(), thousands(policygrad=64, sb3=5, sbx=8)),
    "400 features, 50 choices": Shape(f"{OWN}:Wide", ppo(hidden=[128, 128]), thousands(policygrad=48, sb3=5, sbx=6)),
    "HalfCheetah, 2 x 256": Shape("HalfCheetah-v5", ppo(hidden=[256, 256]), thousands(policygrad=24, sb3=4, sbx=4)),
    "MinAtar Breakout, flattened": Shape(
        f"{OTHERS}:breakout", ppo(network="mlp"), thousands(policygrad=40, sb3=5, sbx=6)
    ),
    "Forage": Shape(f"{CASES}:Forage", ppo(), thousands(policygrad=6, sb3=1)),
    "Recall": Shape(f"{CASES}:Recall", ppo(memory="gru", memory_size=64), thousands(policygrad=48, contrib=2)),
    "SAC on Pendulum, 2 x 64": Shape("Pendulum-v1", SAC, thousands(policygrad=3, sbx=1)),
}
