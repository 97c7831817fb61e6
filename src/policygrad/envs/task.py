"""An environment as the trainer sees it: how to make a copy, what its spaces mean, and whether it compiles."""

import contextlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from policygrad.envs import goals
from policygrad.envs.adapters import vector_inspection
from policygrad.envs.copying import layers
from policygrad.envs.jax_env import AsGymnasium, JaxEnv
from policygrad.envs.making import ImposedLimit, declared_limit, make_env
from policygrad.errors import BadInput, log
from policygrad.provenance.file_access import Reads
from policygrad.provenance.identity import Identity
from policygrad.provenance.patches import CLASSIC_CONTROL, in_entry_point
from policygrad.provenance.source import Source
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.goals import GoalSpec
from policygrad.spaces.observations import ImageRule, ObservationSpec

if TYPE_CHECKING:  # importing it would double the time that a worker takes to start
    from policygrad.settings import Settings

IMAGE_RULES: dict[str, ImageRule] = {"mlp": "none", "cnn": "all"}
# The ids that have a JAX version, with their classes and limits. Here, so that choosing a back end imports no JAX.
TWINNED = {
    "CartPole-v1": ("cartpole:CartPoleEnv", 500),
    "Acrobot-v1": ("acrobot:AcrobotEnv", 500),
    "MountainCar-v0": ("mountain_car:MountainCarEnv", 200),
    "MountainCarContinuous-v0": ("continuous_mountain_car:Continuous_MountainCarEnv", 999),
    "Pendulum-v1": ("pendulum:PendulumEnv", 200),
}


@dataclass(frozen=True)
class Task:
    source: Source
    arguments: dict[str, Any]
    imposed_limit: int | None
    """The user's `max_episode_steps`."""
    limit: int | None
    """The longest possible episode, where that is declared."""
    observations: ObservationSpec
    actions: ActionSpec
    is_jax: bool = False
    copyable: bool = True
    num_envs: int | None = None
    """For one of Gymnasium's vector environments, the copies that it steps together."""
    has_goals: bool = False
    """Whether it is a goal task in Gymnasium-Robotics' form."""
    normalizing_wrapper: str | None = None
    """The name of a wrapper that scales observations or rewards by running statistics."""
    reads: Reads = field(default_factory=Reads, compare=False)
    """The files that its copies have opened. Whoever calls a copy does so inside `with task.reads`."""

    @classmethod
    def open(cls, source: Source, settings: "Settings") -> "Task":
        with Reads() as reads:
            env = make_env(source, settings.env_args, settings.max_episode_steps, original=True)
        try:
            is_vector, is_jax = isinstance(env, gym.vector.VectorEnv), isinstance(env, JaxEnv)
            observation_space, action_space = vector_inspection.single_spaces(env) if is_vector else _spaces(env)
            image_rule = IMAGE_RULES.get(
                settings.network, "recognised" if settings.pictures is None else settings.pictures
            )
            specs = ObservationSpec(observation_space, image_rule), ActionSpec(action_space)
            if is_vector and vector_inspection.autoreset_mode(env) is None:
                log.warning(f"{source.name} has no metadata['autoreset_mode'], so Gymnasium's NEXT_STEP is assumed.")
            if is_vector:
                declared, num_envs = vector_inspection.declared_limit(env), int(env.num_envs)
            else:
                declared, num_envs = env.max_episode_steps if is_jax else declared_limit(env), None
            has_goals = bool(GoalSpec.of(specs[0]) and goals.find_method(env, "compute_reward"))
            normalizing = _normalizing_wrapper(env)
        except BadInput as error:
            raise BadInput(f"Cannot use {source.name}: {error}.") from None
        finally:
            if not source.is_users(env):
                with reads:
                    close_quietly(env)
            reads.settle()
        imposed = settings.max_episode_steps
        copyable = is_vector or _is_copyable(source)
        return cls(
            *(source, settings.env_args, imposed, imposed or declared, *specs),
            *(is_jax, copyable, num_envs, has_goals, normalizing, reads),
        )

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def identity(self) -> Identity:
        return self.source.identity()

    def make(self, **extra_arguments: Any) -> Any:
        """One copy with Gymnasium's interface, which truncates its episodes at the task's limit."""
        assert not self.num_envs
        with self.reads:
            env = make_env(
                self.source, self.arguments | extra_arguments, self.imposed_limit, original=not self.copyable
            )
        if self.is_jax:
            env = AsGymnasium(env)
            env.max_episode_steps = self.limit
        elif self.imposed_limit:
            env = ImposedLimit(env, self.imposed_limit)
        return env

    def original(self) -> Any:
        """The environment in its own form, which may be a vector or JAX one. An instance is not copied."""
        return make_env(self.source, self.arguments, self.imposed_limit, original=True)

    @property
    def compiles(self) -> bool:
        """Whether the very same task exists in JAX. Anyone can patch a stock class, or register another as its id."""
        spec = self.source.spec
        if self.is_jax or spec is None or self.arguments or self.imposed_limit:
            return self.is_jax
        if spec.id not in TWINNED or spec.kwargs or spec.additional_wrappers:
            return False
        stock_class, stock_limit = TWINNED[spec.id]
        stock = (spec.entry_point, spec.max_episode_steps) == (f"{CLASSIC_CONTROL}.{stock_class}", stock_limit)
        return stock and not in_entry_point(spec)

    def compiled(self) -> JaxEnv:
        from policygrad.envs.builtin.classic_control import CLASSIC_CONTROL

        return self.original() if self.is_jax else CLASSIC_CONTROL[self.name]


def close_quietly(env: Any) -> None:
    """A failure to close must not hide a result, or the error that led here."""
    with contextlib.suppress(Exception):
        env.close()


def _spaces(env: Any) -> tuple[gym.Space, gym.Space]:
    if hasattr(env, "step_async"):
        raise BadInput(
            "it is a VecEnv of Stable-Baselines3's kind. Pass the id or the function that makes one environment, with "
            f"num_envs={getattr(env, 'num_envs', 'N')}. What VecNormalize does is built in"
        )
    if hasattr(env, "possible_agents"):
        raise BadInput(
            "it is a PettingZoo environment, for several agents, and policygrad trains one. Wrap it in a "
            "gymnasium.Env that plays one agent and moves the others itself"
        )
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "reset", "step")):
        raise BadInput("an environment needs observation_space, action_space, reset and step")
    return env.observation_space, env.action_space


def _normalizing_wrapper(env: Any) -> str | None:
    """One whose statistics are frozen is a fixed part of the task."""
    is_vector = isinstance(env, gym.vector.VectorEnv)
    for name, statistics in {"NormalizeObservation": "obs_rms", "NormalizeReward": "return_rms"}.items():
        kind = getattr(gym.wrappers.vector if is_vector else gym.wrappers, name)
        if any(isinstance(layer, kind) and layer.update_running_mean for layer in layers(env)):
            return name
        attributes = statistics, "update_running_mean"
        in_copies = is_vector and all(vector_inspection.copies_have(env, each) for each in attributes)
        if in_copies and any(env.unwrapped.get_attr("update_running_mean")):
            return name
    return None


def _is_copyable(source: Source) -> bool:
    if not source.is_instance:
        return True
    if isinstance(getattr(source.given, "unwrapped", None), gym.utils.EzPickle):
        return False  # a copy is rebuilt from the constructor's arguments, and loses any later change
    try:
        close_quietly(make_env(source, {}))
    except Exception:
        return False
    return True
