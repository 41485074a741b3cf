"""TorchRL's losses, through polc.jit and eagerly."""

import copy

import pytest
import torch
from beside import beside_eager
from tensordict import TensorDict, from_module, lazy_stack, tensorclass
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import distributions, nn, optim
from torchrl import modules, objectives
from torchrl.envs import ExplorationType, set_exploration_type
from torchrl.objectives.value import GAE

import polc

B, OBS, ACT, H = 8, 5, 2, 16


def mlp(n_in, n_out, **options):
    return modules.MLP(n_in, n_out, num_cells=[H], **options)


def policy(net=None, kind=modules.TanhNormal, **options):
    head = nn.Sequential(net or mlp(OBS, 2 * ACT), NormalParamExtractor())
    module = TensorDictModule(head, ["observation"], ["loc", "scale"])
    return modules.ProbabilisticActor(module, ["loc", "scale"], distribution_class=kind, **options)


def critic(**options):
    return modules.ValueOperator(mlp(OBS + ACT, 1, **options), in_keys=["observation", "action"])


def transitions(*shape, action=None):
    shape = shape or (B,)
    terminated = torch.rand(*shape, 1) < 0.2
    following = {
        "observation": torch.randn(*shape, OBS),
        "reward": torch.randn(*shape, 1),
        "terminated": terminated,
        "done": terminated | (torch.rand(*shape, 1) < 0.2),
    }
    action = 1.8 * torch.rand(*shape, ACT) - 0.9 if action is None else action
    batch = {"observation": torch.randn(*shape, OBS), "action": action, "next": following}
    return TensorDict(batch, shape)


def one_batch(_):
    return (transitions(),)


def adam(params, lr=1e-2):
    """With this eps, the rounding in a gradient that is zero in theory moves nothing."""
    return optim.Adam(params, lr=lr, eps=1e-3)


def descend(loss, opt):
    loss.backward()
    opt.step()
    opt.zero_grad()


def all_losses_at_once(loss, arguments=one_batch, has_targets=True):
    opt = adam(loss.parameters())
    targets = objectives.SoftUpdate(loss, tau=0.1) if has_targets else None

    def update(batch):
        terms = loss(batch)
        descend(sum(terms[key] for key in terms.keys() if key.startswith("loss")), opt)  # noqa: SIM118
        if targets:
            targets.step()
        return terms.detach()

    return update, arguments, [loss, opt]


class SquashedNormal(distributions.TransformedDistribution):
    def __init__(self, loc, scale):
        base = distributions.Independent(distributions.Normal(loc, scale), 1)
        super().__init__(base, [distributions.TanhTransform(cache_size=1)])


def test_sac_over_three_agents():
    def team(n_in, n_out, centralised):
        return modules.MultiAgentMLP(
            n_in, n_out, 3, centralized=centralised, share_params=True, num_cells=[H]
        )

    def make():
        joint = TensorDictModule(
            lambda obs, action: torch.cat([obs, action], -1), ["observation", "action"], ["joint"]
        )
        value = TensorDictModule(team(OBS + ACT, 1, True), ["joint"], ["state_action_value"])
        actor = policy(team(OBS, 2 * ACT, False), SquashedNormal)
        loss = objectives.SACLoss(actor, TensorDictSequential(joint, value), target_entropy=-ACT)

        def arguments(_):
            batch = transitions(B, 3)
            batch.batch_size = [B]
            return (batch,)

        return all_losses_at_once(loss, arguments)

    jitted = beside_eager(make, draws=True)
    assert "td_error" in jitted.source


def test_crossq_with_batch_renorm_and_a_delayed_actor():
    def make():
        norm = {"num_features": H, "warmup_steps": 4, "momentum": 0.1}
        q = critic(norm_class=modules.BatchRenorm1d, norm_kwargs=norm)
        loss = objectives.CrossQLoss(policy(), q, target_entropy=-ACT)
        parts = loss.qvalue_network_params, loss.actor_network_params
        q_opt, actor_opt = (adam(each.parameters()) for each in parts)
        alpha_opt = adam([loss.log_alpha])

        def update(batch, updates_actor):
            q_loss, extras = loss.qvalue_loss(batch)
            descend(q_loss.mean(), q_opt)
            if updates_actor:
                actor_loss, more = loss.actor_loss(batch)
                descend(actor_loss.mean(), actor_opt)
                descend(loss.alpha_loss(more["log_prob"]).mean(), alpha_opt)
            return TensorDict(q_loss=q_loss.detach().mean(), td_error=extras["td_error"])

        return update, lambda at: (transitions(), at % 3 == 2), [loss, q_opt, actor_opt, alpha_opt]

    beside_eager(make, draws=True, programs=3)


def test_cql_choosing_by_an_iteration_tensor():
    def make():
        options = {"num_random": 3, "with_lagrange": True, "lagrange_thresh": 1.0}
        loss = objectives.CQLLoss(policy(), critic(), target_entropy=-ACT, **options)
        opt, targets = adam(loss.parameters()), objectives.SoftUpdate(loss, tau=0.1)

        def update(batch, cloning_ends, iteration):
            terms = loss(batch)
            actor = torch.where(
                iteration >= cloning_ends, terms["loss_actor"], terms["loss_actor_bc"]
            )
            others = "loss_qvalue", "loss_cql", "loss_alpha", "loss_alpha_prime"
            descend(actor + sum(terms[key] for key in others), opt)
            targets.step()
            return terms.detach()

        return update, lambda at: (transitions(), 5, torch.tensor(at)), [loss, opt]

    beside_eager(make, draws=True)


def test_discrete_cql():
    def make():
        q = modules.QValueActor(mlp(OBS, 4), action_space="one-hot")
        loss = objectives.DiscreteCQLLoss(q, action_space="one-hot")
        actions = lambda: nn.functional.one_hot(torch.randint(4, (B,)), 4)  # noqa: E731
        return all_losses_at_once(loss, lambda _: (transitions(action=actions()),))

    beside_eager(make)


def test_td3():
    def make():
        actor = modules.Actor(mlp(OBS, ACT, activate_last_layer=True))
        return all_losses_at_once(objectives.TD3Loss(actor, critic(), bounds=(-1.0, 1.0)))

    beside_eager(make, draws=True)


def on_policy_batch():
    batch = transitions()
    batch["advantage"], batch["value_target"], batch["state_value"] = torch.randn(3, B, 1)
    return batch.set("action_log_prob", -1 - torch.rand(B))


def test_a2c_with_an_annealed_rate():
    def make():
        head = TensorDictModule(mlp(OBS, 3), ["observation"], ["logits"])
        actor = modules.ProbabilisticActor(
            head, ["logits"], distribution_class=distributions.Categorical
        )
        loss = objectives.A2CLoss(actor, modules.ValueOperator(mlp(OBS, 1)))
        update, _, (_, opt) = all_losses_at_once(loss, has_targets=False)

        def arguments(number):
            opt.param_groups[0]["lr"] = 1e-2 * (1 - number / 10)
            return (on_policy_batch().set("action", torch.randint(3, (B,))),)

        return update, arguments, [loss, opt]

    beside_eager(make)


def test_clipped_ppo():
    def make():
        value = modules.ValueOperator(mlp(OBS, 1))
        options = {"normalize_advantage": True, "clip_value": True}
        loss = objectives.ClipPPOLoss(policy(return_log_prob=True), value, **options)

        def arguments(number):
            loss.clip_epsilon.fill_(0.3 - 0.02 * number)
            return (on_policy_batch(),)

        return all_losses_at_once(loss, arguments, has_targets=False)

    beside_eager(make, draws=True)


@pytest.mark.parametrize("options", [{}, {"vectorized": False, "average_gae": True}])
def test_gae_writes_into_its_input(options):
    def make():
        value = modules.ValueOperator(mlp(OBS, 1))
        gae = GAE(gamma=0.9, lmbda=0.8, value_network=value, **options)
        return gae, lambda _: (transitions(3, 40),), []

    with torch.no_grad():
        jitted = beside_eager(make)
        assert jitted(batch := transitions(3, 40)) is batch
    assert "scan(" in jitted.source


def recurrent_q(kind=modules.LSTMModule):
    core = kind(OBS, H, in_key="observation", out_key="memory")
    head = TensorDictModule(mlp(H, 3), ["memory"], ["action_value"])
    return TensorDictSequential(core, head, modules.QValueModule("categorical"))


def segments(_):
    """Every other row of a larger batch, with time as the outer axis in memory."""
    batch = transitions(12, 2 * B, action=torch.randint(3, (12, 2 * B)))
    batch["collector", "mask"] = torch.arange(12)[:, None] < torch.randint(4, 13, (2 * B,))
    for part in (batch, batch["next"]):
        part["is_init"] = torch.rand(12, 2 * B, 1) < 0.15
        for name in ("recurrent_state_h", "recurrent_state_c", "recurrent_state"):
            part[name] = torch.randn(12, 2 * B, 1, H) * ~part["is_init"][..., None]
    return (batch.permute(1, 0)[::2],)


@pytest.mark.parametrize("kind", [modules.LSTMModule, modules.GRUModule])
def test_dqn_over_a_recurrent_module(kind):
    def make():
        loss = objectives.DQNLoss(recurrent_q(kind), action_space="categorical", delay_value=True)
        return all_losses_at_once(loss, segments)

    assert "scan(" in beside_eager(make).source


def test_an_acting_copy_has_the_new_weights_at_once():
    q = recurrent_q()
    acting = copy.deepcopy(q)
    from_module(q).data.to_module(acting)
    loss = objectives.DQNLoss(q, action_space="categorical", delay_value=True)
    update, jitted = polc.jit(all_losses_at_once(loss)[0]), polc.jit(acting)
    step = segments(0)[0][:, 0].exclude("next", "action")
    seen = []
    for number in range(4):
        with torch.no_grad():
            values = [each(step.clone())["action_value"] for each in (q, acting, jitted)]
        torch.testing.assert_close(values[1:], values[:1] * 2)
        assert not any(torch.equal(values[0], each) for each in seen)
        seen.append(values[0])
        update(*segments(number))
    assert jitted._recorded == update._recorded == 1


def test_the_exploration_type_is_seen():
    actor = policy()
    jitted, batch = polc.jit(actor), transitions()
    for kind in [ExplorationType.RANDOM, ExplorationType.DETERMINISTIC] * 2:
        with torch.no_grad(), set_exploration_type(kind):
            first, second = (jitted(batch.clone())["action"] for _ in range(2))
        assert torch.equal(first, second) == (kind == ExplorationType.DETERMINISTIC)


@tensorclass
class Steps:
    obs: torch.Tensor
    label: str


@pytest.mark.parametrize(
    "wrap",
    [
        lambda obs: TensorDict(obs=obs, label="a", batch_size=[2], names=["env"]),
        lambda obs: lazy_stack([TensorDict(obs=row) for row in obs]),
        lambda obs: Steps(obs, "a", batch_size=[2]),
    ],
    ids=["with a string", "lazy", "tensorclass"],
)
def test_other_kinds_of_tensordict(wrap):
    def step(batch):
        batch.set("obs", 2 * batch.get("obs"))
        return batch[1]

    jitted = polc.jit(step)
    for obs in torch.randn(2, 2, 3):
        result = jitted(batch := wrap(obs.clone()))
        torch.testing.assert_close([batch.get("obs"), result.get("obs")], [2 * obs, 2 * obs[1]])
    assert jitted._recorded == 1
