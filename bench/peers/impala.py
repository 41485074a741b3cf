"""bench/models/impala.ir in PyTorch."""

from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import Adam, Agent, Compile, Outputs, Step
from bench.workloads import Arrays


class Impala(Agent):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "cpu")
        self.opt = Adam(self.params("stages.") + self.params("head."), lr=1e-4)

    def conv(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
        return functional.conv2d(x, weight, bias, padding=1)

    def update(self, obs: Tensor, target: Tensor) -> Outputs:
        x = obs
        for stage in range(3):
            x = functional.max_pool2d(self.conv(f"stages.{stage}.0", x), 3, 2, 1)
            for block in (f"stages.{stage}.2", f"stages.{stage}.3"):
                x = x + self.conv(f"{block}.second", self.conv(f"{block}.first", x.relu()).relu_())
        hidden = self.linear("head.0", x.relu().flatten(1)).relu_()
        loss = functional.mse_loss(self.linear("head.2", hidden), target)
        self.opt.minimize(loss)
        return (loss.detach(),)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(Impala(weights), entry))
    return step
