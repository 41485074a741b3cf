"""Weights as PyTorch's users have them, from files and from dicts; and models as pickles."""

import copy
import gzip
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import polc

ACTOR = """
module actor = mlp(3, [4], 2)
entry act(obs: f32[1, 3]) {
  action = actor(obs) + 0.1 * randn([1, 2])
  return action
}
"""
TRAINER = f"""{ACTOR}
module q = mlp(5, [4], 1)
module q_target = copy(q)
optimizer opt = adam(actor)
entry update(obs: f32[1, 3]) {{
  loss = sum(actor(obs) ** 2)
  minimize(loss, opt)
  return loss
}}
"""
OBS = np.float32([[1, 2, 3]])


def network(inputs=3, outputs=2):
    return nn.Sequential(nn.Linear(inputs, 4), nn.ReLU(), nn.Linear(4, outputs))


def named(prefix, module):
    return {prefix + key: value.clone() for key, value in module.state_dict().items()}


@pytest.fixture(params=["file", "dict"])
def load(request, tmp_path):
    def run(model, weights, partial=False):
        if request.param == "dict":
            model.load_state_dict(weights, strict=not partial)
        else:
            safetensors.torch.save_file(weights, tmp_path / "weights")
            model.load(tmp_path / "weights", partial=partial)
        return model.state_dict()

    return run


def test_a_training_checkpoint_loads_into_an_actor_on_request(tmp_path):
    trainer = polc.compile(source=TRAINER, seed=5)
    actor = polc.compile(source=ACTOR + "buffer own = ones([1])")
    trainer.update(OBS)
    trainer.save(tmp_path / "state")
    with pytest.raises(polc.InvalidArgument, match=r"no state named 'opt\..*--partial"):
        actor.load(tmp_path / "state")
    actor.load(tmp_path / "state", partial=True)
    assert actor.act(OBS).action.tolist() == trainer.act(OBS).action.tolist()
    with pytest.raises(polc.InvalidArgument, match="no state named"):
        polc.compile(source="param w = 1.0\nentry f() { y = w; return y }").load(
            tmp_path / "state", partial=True
        )


@pytest.mark.parametrize("prefix", ["q._orig_mod.", "module.q.module._orig_mod."])
def test_a_wrapper_may_be_anywhere_in_a_name(load, prefix):
    q = network(5, 1)
    state = load(polc.compile(source=TRAINER), named(prefix, q), partial=True)
    assert state["q.0.weight"].tolist() == q[0].weight.tolist()


def test_two_names_for_one_state_must_agree(load):
    weights = named("actor.", network()) | named("actor._orig_mod.", network())
    with pytest.raises(polc.InvalidArgument, match="but differ"):
        load(polc.compile(source=ACTOR), weights)


def test_adam_resumes_from_the_state_of_pytorch(load):
    actor = network()
    optimizer = torch.optim.Adam(actor.parameters())

    def step():
        optimizer.zero_grad()
        actor(torch.from_numpy(OBS)).square().sum().backward()
        optimizer.step()

    step(), step()
    weights = named("actor.", actor)
    for name, param in actor.named_parameters():
        weights |= {f"opt.actor.{name}.{k}": v.clone() for k, v in optimizer.state[param].items()}
    model = polc.compile(source=TRAINER)
    assert load(model, {"opt.step": torch.tensor(7.0)}, partial=True)["opt.step"] == 7
    assert load(model, weights, partial=True)["opt.step"] == 2
    step(), model.update(OBS)
    np.testing.assert_allclose(model.state_dict()["actor.2.bias"], actor[2].bias.detach(), 1e-5)
    with pytest.raises(polc.InvalidArgument, match="must be i64"):
        load(model, {"opt.step": torch.tensor(7.5)}, partial=True)


def test_a_module_s_own_state_dict_loads_if_one_module_fits(load, tmp_path):
    actor = network()
    state = load(polc.compile(source=ACTOR), named("", actor))
    assert state["actor.0.weight"].tolist() == actor[0].weight.tolist()
    with pytest.raises(polc.InvalidArgument, match=r"start each name with|unexpected"):
        load(polc.compile(source=TRAINER), named("", actor))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.second, self.first = nn.Linear(3, 3), nn.Linear(3, 3)
        self.first.weight = self.second.weight

    def forward(self, x):
        return self.first(self.second(x).tanh())


def test_tied_weights_load_however_they_were_saved(tmp_path):
    imported = polc.from_torch(Tied(), torch.zeros(1, 3))
    untied = polc.compile(
        source="module first = linear(3, 3)\nmodule second = linear(3, 3)\n"
        "entry forward(x: f32[1, 3]) { output = first(tanh(second(x))); return output }"
    )
    path = tmp_path / "weights"

    def through_dict(module, model):
        state = module.state_dict()
        model.load_state_dict({key: state[key] for key in state if key != "second.weight"})

    def once(module, model):
        safetensors.torch.save_model(module, path)
        model.load(path)

    def twice(module, model):
        safetensors.torch.save_file(named("", module), path)
        model.load(path)

    for way, model in [
        (through_dict, imported),
        (once, imported),
        (twice, imported),
        (once, untied),
    ]:
        module = Tied()
        way(module, model)
        expected = module(torch.from_numpy(OBS)).detach()
        np.testing.assert_allclose(model.forward(OBS).output, expected, atol=1e-6)


def follow_advice(model, path, monkeypatch):
    with pytest.raises(polc.FileError) as refusal:
        model.load(path)
    monkeypatch.chdir(path.parent)
    advice = str(refusal.value).partition(" with ")[2]
    exec(advice, {"safetensors": safetensors, "torch": torch, "zipfile": zipfile, "path": path})
    model.load(path.with_name("weights.safetensors"))


def test_the_advice_for_a_pytorch_file_works(tmp_path, monkeypatch):
    model, module = polc.from_torch(Tied(), torch.zeros(1, 3)), Tied()
    torch.save(module.state_dict(), tmp_path / "w.pt")
    follow_advice(model, tmp_path / "w.pt", monkeypatch)
    assert model.state_dict()["first.weight"].tolist() == module.first.weight.tolist()


def test_the_advice_for_stable_baselines3_works(tmp_path, monkeypatch):
    from stable_baselines3 import PPO

    agent = PPO("MlpPolicy", "CartPole-v1", device="cpu")
    agent.save(tmp_path / "agent.zip")
    model = polc.compile(
        source="""
layer extractor() {
  module policy_net = sequential(linear(4, 64), tanh, linear(64, 64), tanh)
  module value_net = sequential(linear(4, 64), tanh, linear(64, 64), tanh)
}
module mlp_extractor = extractor()
module action_net = linear(64, 2)
module value_net = linear(64, 1)
entry value(obs: f32[1, 4]) { v = value_net(mlp_extractor.value_net(obs)); return v }"""
    )
    follow_advice(model, tmp_path / "agent.zip", monkeypatch)
    expected = agent.policy.predict_values(torch.ones(1, 4)).detach()
    np.testing.assert_allclose(model.value(np.ones((1, 4))).v, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(b"weights"), "gzip"),
        (pickle.dumps({}, 4), "a pickle"),
        (b"PK\3\4" + bytes(40), "unpack it"),
        (b"version https://git-lfs.example/spec\n", "git lfs pull"),
    ],
    ids=["gzip", "pickle", "zip", "lfs"],
)
def test_other_files_are_called_what_they_are(tmp_path, content, words):
    (tmp_path / "w").write_bytes(content)
    with pytest.raises(polc.FileError, match=words):
        polc.compile(source=ACTOR).load(tmp_path / "w")


def test_a_model_is_never_overwritten(tmp_path):
    (tmp_path / "m.ir").write_text(ACTOR)
    model = polc.compile(tmp_path / "m.ir", output=tmp_path / "m.so")
    for path in ("m.ir", "m.so"):
        with pytest.raises(polc.Error, match="would overwrite"):
            model.save(tmp_path / path)
    with pytest.raises(polc.Error, match="would overwrite"):
        polc.compile(tmp_path / "m.ir", output=tmp_path / "m.ir")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_as_the_model_would_without_its_file(tmp_path, duplicate):
    shutil.copy(polc.compile(source=TRAINER).path, tmp_path / "m.so")
    model = polc.load(tmp_path / "m.so", seed=3, threads=1)
    model.update(OBS), model.act(OBS)
    (tmp_path / "m.so").unlink()
    twin = duplicate(model)
    assert twin.threads == 1
    for entry in ("update", "act", "update"):
        result = duplicate(model.entries[entry](OBS))
        assert result._fields == (("loss",) if entry == "update" else ("action",))
        assert result[0].tolist() == twin.entries[entry](OBS)[0].tolist()
    twin.update(OBS)
    assert (model.state_dict()["opt.step"], twin.state_dict()["opt.step"]) == (3, 4)


def test_an_imported_model_keeps_its_keys_in_a_copy():
    module = Tied()
    twin = pickle.loads(pickle.dumps(polc.from_torch(module, torch.zeros(1, 3))))
    assert twin.state_dict().keys() == module.state_dict().keys()
    assert twin.state_dict()["first.bias"].tolist() == module.first.bias.tolist()
