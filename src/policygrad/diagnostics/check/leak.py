"""Does a PyTorch policy loss send gradient into the critic?"""

from typing import Any

from policygrad.diagnostics.check.verdict import Fault, Verdict
from policygrad.errors import BadInput


def check_policy_loss(loss: Any, critic: Any) -> Verdict:
    """`loss` is the policy loss alone, or a function that computes it. `critic` is a module or its parameters.

    With a shared trunk, pass the value head. No `.grad` is touched.
    """
    import torch

    loss = loss() if callable(loss) else loss
    named = critic.named_parameters() if hasattr(critic, "named_parameters") else enumerate(critic)
    parameters = {str(name): parameter for name, parameter in named if parameter.requires_grad}
    if not getattr(loss, "requires_grad", False) or not parameters:
        raise BadInput("The loss and the critic must both carry gradients. Compute the loss outside torch.no_grad().")
    gradients = torch.autograd.grad(loss.sum(), list(parameters.values()), retain_graph=True, allow_unused=True)
    leaks = {name: float(g.norm()) for name, g in zip(parameters, gradients) if g is not None and g.any()}
    explanation = "The policy loss sends gradient into the critic. Use advantages.detach() in it."
    example = {"input": {"critic parameters": list(leaks)}, "got": list(leaks.values()), "expected": [0.0] * len(leaks)}
    return Verdict("a PyTorch policy loss", [Fault("leaks_into_critic", explanation, example)] if leaks else [])
