"""bench/models/decoder.ir in PyTorch."""

from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import Adam, Agent, Compile, Outputs, Step
from bench.workloads import Arrays


class Decoder(Agent):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "cpu")
        self.opt = Adam(self.params("net."), lr=1e-4)

    def update(self, latent: Tensor, image: Tensor) -> Outputs:
        x = latent[..., None, None]
        for place in (0, 2, 4, 6):
            weight, bias = self.state[f"net.{place}.weight"], self.state[f"net.{place}.bias"]
            x = functional.conv_transpose2d(x.relu_() if place else x, weight, bias, stride=2)
        loss = functional.mse_loss(x, image)
        self.opt.minimize(loss)
        return (loss.detach(),)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(Decoder(weights), entry))
    return step
