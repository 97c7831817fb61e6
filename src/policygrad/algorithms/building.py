"""From settings to an algorithm with its network, parts and optimiser. The class may be the user's own."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Mapping
from typing import Any

import jax
import pydantic

from policygrad.algorithms import ALGORITHMS
from policygrad.algorithms.advantages import Estimator
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.parts import Part
from policygrad.algorithms.parts.auto_lam import AutoLambda
from policygrad.algorithms.parts.imitation import Imitation
from policygrad.algorithms.parts.novelty import Novelty
from policygrad.errors import BadInput, describe, suggestion
from policygrad.settings import Settings, Traits
from policygrad.settings.traits import OPTIONAL
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec

UserCode = Mapping[str, Any]
"""The user's classes and functions, by the setting that names each: `algo`, `optimizer` or `network`."""
COMPONENTS = ("network", "estimator", "parts", "optimizer", "identity")
HOOKS = ("loss", "policy_loss", "td_targets", "td_loss")


def algorithm_class(algo: str, code: UserCode) -> type[Algorithm]:
    if "algo" not in code:
        if algo not in ALGORITHMS:
            hint = suggestion(algo, ALGORITHMS)
            raise BadInput(f"algo cannot be {algo[:60] or 'empty'}. {hint} For your own, give FILE.py:Class.")
        return ALGORITHMS[algo]
    kind = code["algo"]
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise BadInput(f"{algo} is no algorithm. Name a subclass of policygrad.algorithms.PPO, or of Algorithm.")
    if inspect.isabstract(kind):
        raise BadInput(f"{algo} has no method {min(kind.__abstractmethods__)}. Write one, or subclass PPO.")
    _check_nothing_is_ignored(kind)
    return kind if "__dataclass_fields__" in vars(kind) else dataclasses.dataclass(frozen=True, kw_only=True)(kind)


def traits_of(kind: type[Algorithm]) -> Traits:
    """A common setting that the class declares as a field is one that it uses."""
    return dataclasses.replace(kind.traits, uses=kind.traits.uses | (OPTIONAL & _fields(kind).keys()))


def field_defaults(kind: type[Algorithm]) -> dict[str, Any]:
    """What the class gives as the defaults of common settings."""
    common = (field for name, field in _fields(kind).items() if name in Settings.model_fields)
    return {field.name: field.default for field in common if field.default is not dataclasses.MISSING}


def own_settings(kind: type[Algorithm], settings: Settings) -> dict[str, Any]:
    """`algo_args`, checked against the class's annotations and filled in with its defaults."""
    model = _own_settings_model(kind)
    for name in sorted(settings.algo_args.keys() - model.model_fields.keys()):
        hint = suggestion(name, model.model_fields) or "It has none of its own, so leave algo_args out."
        hint = f"Annotate it in the class, as in {name}: float = ..." if name in vars(kind) else hint
        cure = f"Give it as --{name.replace('_', '-')}." if name in Settings.model_fields else hint
        raise BadInput(f"{settings.algo} has no setting of its own called {name}. {cure}")
    try:
        return dict(model.model_validate(settings.algo_args))
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        name, reason = str(error["loc"][0]), error["msg"].replace("Input should", "it must")
        if error["type"] == "missing":
            raise BadInput(f"{settings.algo} needs {name}. Give it as --algo-arg {name}=VALUE.") from None
        raise BadInput(f"{settings.algo}'s {name} cannot be {error['input']!s:.60}: {reason}.") from None


def build_algorithm(
    settings: Settings, observations: ObservationSpec, actions: ActionSpec, code: UserCode | None = None
) -> Algorithm:
    code = code or {}
    kind = algorithm_class(settings.algo, code)
    algorithm = kind(
        network=kind.network_type.build(settings, observations, actions, code.get("network")),
        estimator=Estimator(settings.estimator, settings.n_steps, settings.baseline),
        parts=_parts(traits_of(kind), settings),
        optimizer=code.get("optimizer"),
        identity=object() if code.keys() & {"algo", "optimizer"} else None,
        **{name: getattr(settings, name) for name in _fields(kind) if name in Settings.model_fields},
        **own_settings(kind, settings),
    )
    if algorithm.optimizer:
        _check_optimizer(algorithm, settings.optimizer)
    return algorithm


def _check_nothing_is_ignored(kind: type[Algorithm]) -> None:
    built_in: Any = next((base for base in kind.__mro__ if base in ALGORITHMS.values()), Algorithm)
    for name, value in vars(kind).items():
        if name in Settings.model_fields and name not in inspect.get_annotations(kind):
            cure = f"Annotate it, as in {name}: {type(value).__name__} = {value!r:.40}"
            raise BadInput(f"{kind.__name__} sets {name} without a type, which has no effect. {cure}")
        if name in HOOKS and not hasattr(built_in, name) and kind.update is built_in.update:
            hooks = ", ".join([*(hook for hook in HOOKS if hasattr(built_in, hook)), "update"])
            raise BadInput(f"{built_in.__name__} never calls {kind.__name__}'s {name}. Override one of: {hooks}.")


def _parts(traits: Traits, settings: Settings) -> tuple[Part, ...]:
    wanted: dict[Part, object] = {
        Imitation(follows_values=not traits.on_policy): settings.imitate,
        Novelty(): "novelty_coef" in traits.uses and settings.novelty_coef,
        AutoLambda(): "lam" in traits.uses and settings.lam == "auto" and settings.estimator == "gae",
    }
    return tuple(part for part, is_wanted in wanted.items() if is_wanted)


def _fields(kind: type[Algorithm]) -> dict[str, dataclasses.Field[Any]]:
    """Those that are settings."""
    return {field.name: field for field in dataclasses.fields(kind) if field.init and field.name not in COMPONENTS}


@functools.lru_cache(maxsize=32)
def _own_settings_model(kind: type[Algorithm]) -> type[pydantic.BaseModel]:
    own = {name: field for name, field in _fields(kind).items() if name not in Settings.model_fields}
    config = pydantic.ConfigDict(allow_inf_nan=False, protected_namespaces=())
    try:
        types = typing.get_type_hints(kind, include_extras=True) if own else {}
        fields: dict[str, Any] = {
            name: (types[name], ... if field.default is dataclasses.MISSING else field.default)
            for name, field in own.items()
        }
        return pydantic.create_model(kind.__name__, __config__=config, **fields)
    except (NameError, pydantic.PydanticUserError):
        cure = "Annotate each as a float, int, bool, str or tuple, and any other attribute as a ClassVar."
        raise BadInput(f"The fields of {kind.__name__} are its settings, so they must be plain data. {cure}") from None


def _check_optimizer(algorithm: Algorithm, name: str) -> None:
    def one_step(params: Any, learning_rate: jax.Array) -> Any:
        optimizer = algorithm.make_optimizer(learning_rate)
        return optimizer.update(params, optimizer.init(params), params)

    shapes = {name: jax.ShapeDtypeStruct(each.shape, "float32") for name, each in algorithm.network.parameters.items()}
    try:
        jax.eval_shape(one_step, shapes, jax.ShapeDtypeStruct((), "float32"))
    except Exception as error:
        raise BadInput(
            f"Cannot take a step with the optimizer {name}: {describe(error)}. It must take the learning rate, which "
            "is a JAX scalar, and return an Optax transformation that needs only gradients and parameters."
        ) from error
