"""Whether an algorithm, a task, a back end, an evaluation environment and an earlier run go together."""

from policygrad.algorithms import Algorithm
from policygrad.envs.task import Task
from policygrad.errors import BadInput, suggestion
from policygrad.inference.policy import Policy
from policygrad.networks.twin_critics import LOG_TEMPERATURE
from policygrad.provenance.named_code import NamedCode
from policygrad.runs.policies import POLICY_SHAPE, made_with
from policygrad.settings import Settings
from policygrad.spaces import images
from policygrad.spaces.actions import CONTINUOUS, DISCRETE
from policygrad.to_policy.check_network_unchanged import check_same_network
from policygrad.training.starting import warm_start


def validate(kind: type[Algorithm], task: Task, settings: Settings) -> str | None:
    if task.actions.continuous_size and CONTINUOUS not in kind.traits.action_kinds:
        has = "include" if task.actions.is_tree else "are"
        return f"{settings.algo} needs discrete actions, and {task.name}'s {has} a Box. Use --algo ppo"
    if task.actions.counts and DISCRETE not in kind.traits.action_kinds:
        has = "include a choice" if task.actions.is_tree else "are discrete"
        return f"{settings.algo} needs continuous actions, and {task.name}'s {has}. Use --algo ppo"
    if kind.traits.has_q_critics and not task.actions.is_bounded:
        return f"{settings.algo} needs actions with bounds, and {task.name}'s lack some. Give its Box a low and a high"
    if settings.hindsight and "hindsight" in kind.traits.uses and (reason := _hindsight_conflict(task, settings)):
        return f"hindsight {reason}"
    if not kind.traits.on_policy and settings.replay_size < settings.batch_size:
        return f"replay_size {settings.replay_size} cannot hold one batch. Use {settings.batch_size} or more"
    if settings.memory == "gru" and not kind.traits.on_policy:
        return f"memory gru needs an on-policy algorithm, and {settings.algo} learns from replay. Use --memory stack:4"
    if settings.network == "cnn" and not task.observations.images:
        return f"network cnn needs an observation of two to four axes, and {task.name} has none. Use --network auto"
    arrays = [leaf.name for leaf in task.observations.leaves if images.spatial_axes(leaf.shape)]
    for name in sorted(set(settings.pictures or ()) - set(arrays)):
        hint = suggestion(name, arrays) or "Leave pictures out."
        return f"pictures names {name}, which is no array of two to four axes in the observation. {hint}".rstrip(".")
    if task.num_envs and (reason := _vector_conflict(task, settings)):
        return f"{task.name} is a vector environment{reason}"
    if not task.copyable and (settings.num_envs > 1 or settings.worker_count):
        return (
            f"This instance of {task.name} cannot be copied. Set num_envs=1 and no workers, or pass a function that "
            "makes a new one"
        )
    if settings.worker_count > settings.num_envs:
        return f"{settings.worker_count} workers cannot share {settings.num_envs} environments. Use fewer"
    if (figure := settings.best_by.removeprefix("-")) != "return" and not figure.startswith("info/"):
        return f"best_by cannot be {settings.best_by}. Give return, or a figure from info, as in info/{figure}"
    return None


def _hindsight_conflict(task: Task, settings: Settings) -> str | None:
    if not task.has_goals:
        return (
            f"needs a goal task. Give {task.name} a Dict observation with an achieved_goal and a desired_goal of one "
            "shape, and a method compute_reward(achieved_goal, desired_goal, info)"
        )
    return "cannot change the goal in remembered observations. Use --memory none" if settings.frames > 1 else None


def _vector_conflict(task: Task, settings: Settings) -> str | None:
    if settings.worker_count:
        return ", which steps its copies itself. Leave workers out, or pass a single environment"
    if settings.num_envs != task.num_envs:
        return f" of {task.num_envs} copies, and num_envs is {settings.num_envs}. Make them equal"
    if settings.max_episode_steps:
        return ", which ends its episodes itself. Leave max_episode_steps out, and set the limit where you make it"
    return None


def choose_backend(task: Task, settings: Settings) -> str:
    if settings.backend == "gymnasium" or (settings.backend == "auto" and settings.worker_count):
        return "gymnasium"
    if settings.worker_count:
        raise BadInput("The compiled back end has no workers. Leave workers out, or use --backend gymnasium.")
    if task.compiles:
        return "compiled"
    if settings.backend == "compiled":
        raise BadInput(
            f"{task.name} has no compiled twin: those exist for the classic-control ids, with no changed arguments "
            "or time limit. Use --backend gymnasium, or write it as a policygrad.JaxEnv."
        )
    return "gymnasium"


def open_held_out(task: Task, settings: Settings, code: NamedCode) -> Task | None:
    if not settings.has_held_out_env:
        return None
    arguments = settings.eval_env_args if "eval_env" in code else task.arguments | settings.eval_env_args
    held_out = Task.open(code.get("eval_env", task.source), settings.changed(env_args=arguments))
    if held_out.observations.layout != task.observations.layout or held_out.actions != task.actions:
        raise BadInput(
            f"The evaluation environment, {held_out.name}, has other spaces than the training one. Give them the same."
        )
    return held_out


def check_no_normalizing_wrapper(*tasks: Task | None) -> None:
    losses = {
        "NormalizeObservation": "a saved policy would be useless without its statistics",
        "NormalizeReward": "scores would be in units that drift",
    }
    for task in tasks:
        if task and (name := task.normalizing_wrapper):
            raise BadInput(
                f"{task.name} is wrapped in {name}, so {losses[name]}. Remove that wrapper, and any that clips its "
                "results. policygrad normalises by itself, and keeps the statistics in the policy."
            )


def check_start(task: Task, settings: Settings, algorithm: Algorithm, earlier: Policy) -> None:
    old, new = earlier.made_with, made_with(settings)
    differing = [name for name in POLICY_SHAPE if new[name] != old[name]]
    if ":" in new["network"] and ":" in old["network"]:  # the user may name its new place
        differing = [name for name in differing if name != "network"]
    has_state_values = earlier.epsilon is None and LOG_TEMPERATURE not in earlier.weights
    if has_state_values != algorithm.traits.on_policy:
        differing.append("algo")
    if differing:
        name = differing[0]
        value = ",".join(map(str, old[name])) if isinstance(old[name], list) else old[name]
        raise BadInput(f"To start from {settings.start_from}, {name} must be {value}, as it is there.")
    if obstacle := warm_start.obstacle(earlier, algorithm.network):
        raise BadInput(
            f"{task.name} has other spaces than the policy, which observes {earlier.observation_space} and acts in "
            f"{earlier.action_space}. {obstacle}.".replace("\n", "")
        )
    check_same_network(earlier, algorithm, settings)
