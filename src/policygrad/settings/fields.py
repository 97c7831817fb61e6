"""Every setting: its type, range, default and meaning."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from policygrad.errors import BadInput, did_you_mean, suggestion
from policygrad.settings.spelling import AnyCase, Arguments, Count, Folder, Lam, Number, OrNone, Scheduled, Widths, word

Positive = Annotated[Number, Field(gt=0)]
Size = Annotated[Count, Field(ge=1)]
Layers = Annotated[tuple[Size, ...], Widths, Field(max_length=32)]
Curve = Annotated[Literal["constant", "linear", "cosine"], AnyCase]

# What other libraries call our settings.
FOREIGN_NAMES = {
    "learning_rate": "actor_lr",
    "lr": "actor_lr",
    "lambda": "lam",
    "gae_lambda": "lam",
    "ent_coef": "entropy_coef",
    "vf_coef": "value_coef",
    "batch_size": "minibatch_size",
    "n_epochs": "epochs",
    "n_envs": "num_envs",
    "total_timesteps": "steps",
    "net_arch": "hidden",
    "buffer_size": "replay_size",
    "discount": "gamma",
    "clip_coef": "clip_range",
    "clip_eps": "clip_range",
    "norm_adv": "normalize_advantages",
    "normalize_advantage": "normalize_advantages",
    "norm_obs": "normalize_observations",
    "norm_reward": "normalize_rewards",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
    "tau": "target_rate",
    "learning_starts": "warmup_steps",
    "policy_delay": "actor_every",
    "train_freq": "rollout_steps",
    "alpha": "initial_temperature",
    "her": "hindsight",
    "exploration_final_eps": "epsilon",
    "activation_fn": "activation",
    "env_kwargs": "env_args",
    "use_sde": "noise_correlation",
    "log_std_init": "initial_spread",
}

FIRST_EVAL_SEED, EVAL_EPISODES = 10_000, 20
MAX_FRAMES = 64


def _network(value: Any) -> Any:
    if word(value) in ("auto", "mlp", "cnn"):
        return word(value)
    if not isinstance(value, str) or ":" not in value:
        raise ValueError("it must be auto, mlp, cnn or FILE.py:function")
    return value.strip()


def _name_or_address(value: Any) -> Any:
    return value.strip() if isinstance(value, str) and (":" in value or value.endswith(".py")) else word(value)


def _optimizer(value: Any) -> Any:
    if (value := _name_or_address(value)) != "adam" and ":" not in str(value):
        raise ValueError("it must be adam, FILE.py:function, or one of Optax's such as optax:adamw")
    return value


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return [name for part in value.strip("[]() ").split(",") if (name := part.strip("'\" "))]
    return list(map(str, value)) if isinstance(value, list | tuple) else value


def _memory(value: Any) -> str:
    text = "none" if value is None else re.sub(r"\s", "", str(value).lower())
    frames = re.fullmatch(r"stack[:=]?(\d{1,9})", text)
    if frames and 1 <= int(frames[1]) <= MAX_FRAMES:
        return f"stack:{int(frames[1])}" if int(frames[1]) > 1 else "none"
    if text not in ("none", "gru"):
        raise ValueError(f"it must be none, gru, or stack:N with N up to {MAX_FRAMES}")
    return text


class Settings(BaseModel):
    """The defaults here are PPO's; `presets/default.toml` holds what the other algorithms change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    algo: Annotated[str, BeforeValidator(_name_or_address)] = "ppo"
    """The algorithm: reinforce, a2c, ppo, trpo, dqn, sac, or your own as FILE.py:Class."""
    algo_args: Arguments = {}
    """The settings of an algorithm of your own, as plain data."""
    steps: Annotated[Size, Field(le=10**12)] = 200_000
    """Environment steps to train for. The last update is completed."""
    seed: Annotated[Count, Field(ge=0, lt=2**63)] = 0
    """The seed of all randomness."""
    backend: Annotated[Literal["auto", "compiled", "gymnasium"], AnyCase] = "auto"
    """How environments are stepped: auto, compiled or gymnasium."""
    env_args: Arguments = {}
    """Keyword arguments for the environment, as plain data."""
    max_episode_steps: Annotated[Annotated[Size, Field(lt=2**31)] | None, OrNone] = None
    """A time limit, in place of a registered environment's own."""

    gamma: Annotated[Number, Field(ge=0, le=1)] = 0.99
    """The discount. The horizon is about 1 / (1 - gamma) steps."""
    estimator: Annotated[Literal["whole_return", "reward_to_go", "td", "n_step", "gae"], AnyCase] = "gae"
    """The gradient's weights: whole_return, reward_to_go, td, n_step or gae."""
    lam: Lam = 0.95
    """GAE's lambda: a number, a schedule or auto."""
    n_steps: Annotated[Size, Field(le=10**6)] = 5
    """The n of the n-step estimator, and of the targets of DQN and SAC."""
    baseline: bool = True
    """Subtract the critic's value from whole returns and rewards-to-go."""
    normalize_advantages: bool = True
    """Standardise the weights: by batch, or by running statistics with one episode per update."""
    normalize_rewards: bool = True
    """Divide rewards by the running size of the discounted return."""
    normalize_observations: bool = True
    """Standardise observations by running statistics."""

    optimizer: Annotated[str, BeforeValidator(_optimizer)] = "adam"
    """adam, or FILE.py:function, which takes the learning rate and returns an Optax transformation."""
    actor_lr: Positive = 1e-3
    """The policy's learning rate, and DQN's."""
    critic_lr: Positive = 1e-3
    """The critic's learning rate."""
    lr_schedule: Curve = "linear"
    """How the learning rates fall to 0 over the run: constant, linear or cosine."""
    critic_lr_schedule: Annotated[Curve | None, OrNone] = None
    """A schedule of the critic's own, in place of lr_schedule."""
    entropy_coef: Scheduled = 0.0
    """The entropy bonus: a number or a schedule."""
    novelty_coef: Annotated[Number, Field(ge=0)] = 2.0
    """How hard the actor seeks new states at the start, while the rewards show no way, against 1 for the reward."""
    value_coef: Annotated[Number, Field(ge=0)] = 1.0
    """The weight of the critic's loss. Under Adam it matters mainly with a shared trunk."""
    max_grad_norm: Annotated[Positive | None, OrNone] = 0.5
    """The gradient norm clip, for actor and critic each on its own, or none."""
    joint_clip: bool = False
    """Clip actor and critic gradients together, as Stable-Baselines3 does."""
    clip_range: Scheduled = 0.2
    """PPO's bound on the importance ratio: a number or a schedule."""
    target_kl: Annotated[Positive | None, OrNone] = None
    """PPO ends an update's epochs early once the policy has moved by 1.5 times this KL divergence."""
    max_kl: Positive = 0.01
    """TRPO's bound on the KL divergence of one update."""

    num_envs: Size = 8
    """Copies of the environment. For REINFORCE, the episodes per update."""
    rollout_steps: Size = 128
    """Steps per environment and update. For REINFORCE, the cap on an episode's steps in one update."""
    minibatch_size: Size = 128
    """Samples per gradient step."""
    epochs: Annotated[Size, Field(le=1000)] = 10
    """Passes over each batch (for TRPO, by the critic)."""

    network: Annotated[str, BeforeValidator(_network)] = "auto"
    """What reads the observation: auto (a CNN for each picture), mlp, cnn, or your own as FILE.py:function."""
    pictures: Annotated[tuple[str, ...] | None, BeforeValidator(_names), OrNone] = None
    """The parts of the observation that are pictures, such as camera,map. By default they are told by their space."""
    memory: Annotated[str, BeforeValidator(_memory)] = "none"
    """What the policy remembers within an episode: none, gru, or stack:N for the last N observations."""
    memory_size: Annotated[Size, Field(le=4096)] = 64
    """The width of the GRU."""
    hidden: Layers = (64, 64)
    """The widths of the hidden layers, such as 64,64."""
    critic_hidden: Annotated[Layers | None, OrNone] = None
    """Widths of the critic's own, in place of hidden."""
    activation: Annotated[Literal["tanh", "relu", "leaky_relu", "elu", "gelu", "silu"], AnyCase] = "tanh"
    """The hidden layers' activation: tanh, relu, leaky_relu, elu, gelu or silu."""
    layer_norm: bool = False
    """Put a LayerNorm before each hidden layer's activation."""
    shared_trunk: bool = False
    """Let actor and critic share their hidden layers."""
    spread: Annotated[Literal["shared", "per_state", "fixed"], AnyCase] = "shared"
    """The Gaussian's spread: learned and shared by all states, learned per_state, or fixed."""
    initial_spread: Annotated[Number, Field(ge=1e-3)] = 0.6
    """The Gaussian's first spread, where 1 is half of a bounded action's range."""
    noise_correlation: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    """How exploration noise persists: the correlation of its slow part from one step to the next."""

    replay_size: Size = 100_000
    """Steps held in the replay buffer of DQN or SAC."""
    gradient_steps: Annotated[Size, Field(le=10**6)] = 64
    """Gradient steps per update, for DQN and SAC. SAC takes one per environment step by default."""
    target_rate: Annotated[Positive, Field(le=1)] = 0.02
    """How far the target network moves towards the learned one after each gradient step. At 1, SAC has none."""
    hindsight: bool = False
    """Also replay steps as if their goal had been one that was reached later. On by default for a goal task."""
    epsilon: Annotated[Number, Field(ge=0, le=1)] = 0.05
    """DQN's final share of random actions."""
    exploration_fraction: Annotated[Positive, Field(le=1)] = 0.2
    """The part of the run over which DQN's share of random actions falls from 1 to epsilon."""
    warmup_steps: Annotated[Count, Field(ge=0)] = 3000
    """Steps in which SAC explores widely and trains only its critics. By default at most a fifth of the run."""
    actor_every: Annotated[Size, Field(le=1000)] = 3
    """Gradient steps of SAC's critics for each one of its actor."""
    batch_norm: bool = True
    """Normalise the hidden layers of SAC's critics over each minibatch."""
    pessimism: Annotated[Annotated[Number, Field(ge=0, le=1)] | None, OrNone] = None
    """From the mean of SAC's two values, at 0, to the smaller, at 1. With none, 1 only where ending pays."""
    endless_lr_factor: Annotated[Positive, Field(le=100)] = 1.0
    """Multiplies SAC's learning rates after the warm-up, while the replayed episodes never terminate."""
    initial_temperature: Annotated[Number, Field(ge=1e-7, le=1000)] = 0.01
    """SAC's first price of entropy (alpha), in normalised rewards. It is then learned."""
    target_entropy: Annotated[Number, Field(ge=-1000, le=1000)] = -0.5
    """The entropy that SAC steers towards, for each entry of the action. Uniform actions have 0.69."""

    workers: Annotated[Annotated[Count, Field(ge=0, le=256)] | Literal["auto"], AnyCase] = 0
    """Processes that step the environments: a number, or auto for one on each core. With 0, the trainer does."""
    worker_timeout: Annotated[Positive, Field(le=10**6)] = 60.0
    """Seconds that one step or reset of the environment may take, with or without workers."""
    checkpoint_seconds: Annotated[Number, Field(ge=0)] = 30.0
    """Seconds between checkpoints."""
    eval_episodes: Annotated[Annotated[Size, Field(le=10**6)] | None, OrNone] = None
    """Episodes per policy in the closing evaluation. By default 20, or as many as a short run can afford."""
    eval_env: Annotated[str | None, OrNone] = None
    """The environment that scores the policy during training and picks the best. By default, the training one."""
    eval_env_args: Arguments = {}
    """Arguments for that environment. Without eval_env, they replace some of env_args."""
    eval_every: Annotated[Size | None, OrNone] = None
    """Steps between those scores. By default they take a small share of the run."""
    best_by: str = "return"
    """What picks the best policy: return, or a figure such as info/profit. With a minus before it, lower is better."""
    target_return: Annotated[Number | None, OrNone] = None
    """Stop once the last 20 training episodes average this."""
    start_from: Annotated[Folder | None, OrNone] = None
    """The policy, critic and normalisers to start with: an earlier run, or a file such as RUN/best.safetensors."""
    controller: Annotated[str | None, OrNone] = None
    """A rule to beat, as FILE.py:function from observation to action. It plays the closing episodes too."""
    imitate: Annotated[str | None, OrNone] = None
    """A rule to start from, as FILE.py:function. The policy clones it, and then improves on it."""
    imitate_steps: Annotated[Size, Field(le=10**6)] = 8000
    """Steps that this rule plays for the policy to clone. They count towards steps, and take at most half of them."""
    audit: bool = True
    """Experiment on the environment for a second or so before training. Turn it off for real hardware."""
    tensorboard: bool = False
    """Also log to TensorBoard, in the run folder."""

    @property
    def worker_count(self) -> int:
        """A planned run's `workers` is always a number."""
        return 0 if self.workers == "auto" else self.workers

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def frames(self) -> int:
        """How many observations are stacked."""
        return int(self.memory.partition(":")[2] or 1)

    @property
    def has_held_out_env(self) -> bool:
        return bool(self.eval_env or self.eval_env_args)

    def changed(self, **changes: Any) -> "Settings":
        return validate(self.model_dump() | changes)


def canonical(name: str, has_own_algorithm: bool = False) -> str:
    """A setting's name, however its case and dashes were typed."""
    spelled = str(name).strip().lstrip("-").lower().replace("-", "_")
    if spelled in Settings.model_fields:
        return spelled
    hint = suggestion(FOREIGN_NAMES.get(spelled, spelled), Settings.model_fields)
    hint = f"If it is your algorithm's, give it in algo_args. {hint}".strip() if has_own_algorithm else hint
    raise BadInput(f"There is no setting {name!r}. {hint or 'policygrad train --help lists them.'}")


def validate(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate({canonical(name): value for name, value in values.items()})
    except ValidationError as failure:
        error = failure.errors()[0]
        reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        name, given = str(error["loc"][0]), error["input"]
        default = Settings.model_fields[name].default
        hint = (
            f"Try {','.join(map(str, default)) if name == 'hidden' else default}." if default not in ({}, None) else ""
        )
        if error["type"] == "literal_error":
            hint = did_you_mean(str(given), re.findall(r"'(\w+)'", reason))
        raise BadInput(f"{name} cannot be {str(given)[:60] or 'empty'}: {reason}. {hint}".strip()) from None
