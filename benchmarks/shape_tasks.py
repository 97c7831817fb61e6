"""Other people's tasks with pictures or hidden state. They need `pip install minigrid minatar popgym`."""

import gymnasium as gym


def door_key() -> gym.Env:
    import minigrid  # noqa: F401

    return gym.wrappers.FilterObservation(gym.make("MiniGrid-DoorKey-5x5-v0"), ["image", "direction"])


def breakout() -> gym.Env:
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)


def repeat_previous() -> gym.Env:
    from popgym.envs import RepeatPreviousEasy

    return RepeatPreviousEasy()


def position_only_cart_pole() -> gym.Env:
    from popgym.envs import PositionOnlyCartPoleEasy

    return PositionOnlyCartPoleEasy()
