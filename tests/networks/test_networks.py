from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import DQN, PPO
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.networks import ActorCritic, QNetwork, SpaceEncoder, TextOptions, TransformerMemory
from lightning_rl.networks.distributions import ActionValues, Categorical, Gaussian, MultiCategorical
from lightning_rl.networks.heads import make_head
from lightning_rl.networks.memories import MEMORIES, make_memory
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.normalizers import RunningMoments
from tests.helpers import train


def generator():
    return torch.Generator().manual_seed(0)


def test_distributions_agree_with_torch():
    outputs, log_std, theirs = torch.randn(5, 3, 4), torch.randn(4), torch.distributions
    for ours, peer in [
        (Categorical(outputs), theirs.Categorical(logits=outputs)),
        (MultiCategorical(outputs), theirs.Independent(theirs.Categorical(logits=outputs), 1)),
        (Gaussian(outputs, log_std), theirs.Independent(theirs.Normal(outputs, log_std.exp()), 1)),
    ]:
        action = ours.sample(Noise(generator()))
        torch.testing.assert_close(ours.log_prob(action), peer.log_prob(action))
        torch.testing.assert_close(ours.entropy(), peer.entropy())
        torch.testing.assert_close(ours.mode(), peer.mode)


def test_samples_follow_their_probabilities():
    def frequencies(choice):
        return (choice.sample(Noise(generator())).bincount(minlength=4) / 100_000).tolist()

    chances = torch.tensor([0.1, 0.2, 0.3, 0.4]).expand(100_000, 4)
    assert frequencies(Categorical(chances.log())) == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.005)
    assert frequencies(ActionValues(chances, chances < 0.35, 0.3)) == pytest.approx([0.1, 0.1, 0.8, 0], abs=0.005)
    softmax = ActionValues(2 * chances.log(), chances > 0.15, epsilon=0.1, temperature=2)
    assert frequencies(softmax) == pytest.approx([0, 0.2333, 0.3333, 0.4333], abs=0.005)


@pytest.mark.parametrize("space", [spaces.Discrete(992), spaces.MultiDiscrete([2, 990])])
def test_masks_hold_with_many_actions(space):
    legal = torch.rand(1000, 992) < 0.01
    legal[:, [1, 500]] = True
    outputs = (100 * torch.randn(1000, 992)).requires_grad_()
    distribution = make_head(space)(outputs, legal)
    action = distribution.sample(Noise(generator())).view(1000, -1)
    assert legal.gather(1, action + torch.tensor([0, 2][: action.shape[1]])).all()
    distribution.entropy().sum().backward()
    assert distribution.entropy().isfinite().all()
    assert outputs.grad.isfinite().all()
    assert not outputs.grad[~legal].any()


@pytest.mark.parametrize("kind", MEMORIES)
@pytest.mark.parametrize("chance_of_start", [0, 0.3, 1])
def test_unrolling_equals_stepping(kind, chance_of_start):
    memory = make_memory(kind, 3, 6)
    inputs, start = torch.randn(9, 4, 3, requires_grad=True), torch.rand(9, 4) < chance_of_start
    first_state = torch.zeros(4, memory.state_size)
    for _ in range(3):
        first_state = state = memory.step(torch.randn(4, 3), first_state)[1].detach()
    stepped = []
    for time in range(9):
        output, state = memory(inputs[time], state, start[time])
        stepped.append(output)
    stepped, unrolled = torch.stack(stepped), memory.unroll(inputs, first_state, start)
    torch.testing.assert_close(unrolled, stepped)
    torch.testing.assert_close(*(torch.autograd.grad(outputs[..., 0].sum(), inputs) for outputs in (unrolled, stepped)))


@pytest.mark.parametrize("kind", MEMORIES)
def test_memory_does_not_leak_across_episodes(kind):
    memory, inputs, start = make_memory(kind, 3, 6), torch.randn(8, 1, 3), (torch.arange(8) == 4)[:, None]
    changed = torch.cat([inputs[:1] + 1, inputs[1:]])
    first, second = (memory.unroll(x, torch.zeros(1, memory.state_size), start) for x in (inputs, changed))
    assert not torch.equal(first[3], second[3])
    assert torch.equal(first[4:], second[4:])


def test_a_transformer_reaches_back_a_window_for_each_layer_across_its_blocks():
    memory, inputs = TransformerMemory(3, 8, window=40), torch.randn(150, 1, 3, requires_grad=True)
    outputs = memory.unroll(inputs, torch.zeros(1, memory.state_size), torch.zeros(150, 1, dtype=torch.bool))
    (gradient,) = torch.autograd.grad(outputs[140, 0, 0], inputs)
    assert gradient.any(-1).nonzero()[:, 0].tolist() == list(range(60, 141))


def test_running_moments_equal_those_of_all_valid_values():
    moments, values, valid = RunningMoments((3,)), 100 + 5 * torch.randn(6, 7, 2, 2, 3), torch.rand(6, 7, 2, 2) < 0.7
    valid[0] = False
    for part, kept in zip(values, valid, strict=True):
        moments.update(part, kept, lambda own: own)
    torch.testing.assert_close(moments.mean, values[valid].mean(0))
    torch.testing.assert_close(moments.variance, values[valid].var(0, correction=0), rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    ("shape", "channels"), [((84, 84, 3), 3), ((4, 84, 84), 4), ((40, 50), 1), ((4, 36, 36, 3), 12), ((9, 9, 14), 14)]
)
def test_images_go_through_a_cnn_in_any_layout(shape, channels):
    encoder = SpaceEncoder(spaces.Box(0, 255, shape, np.uint8))
    first = next(module for module in encoder.modules() if isinstance(module, torch.nn.Conv2d))
    inputs = []
    first.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    assert encoder(torch.full((2, *shape), 255, dtype=torch.uint8)).shape == (2, 256)
    assert (first.in_channels, inputs[0].max()) == (channels, 1)


def test_the_default_network_is_two_perceptrons_of_64_by_64():
    policy = ActorCritic(spaces.Box(-1, 1, (4,)), spaces.Discrete(2))
    assert sum(parameter.numel() for parameter in policy.parameters()) == 2 * (5 * 64 + 65 * 64) + 65 * 2 + 65


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("minigrid:MiniGrid-Empty-5x5-v0", {"memory": "lru"}),
        ("tests.toys.Doors", {"memory": "transformer", "text": TextOptions(interaction="match")}),
    ],
)
@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [(partial(PPO, n_steps=8, n_epochs=1), ActorCritic), (partial(DQN, learning_starts=96, batch_size=16), QNetwork)],
)
def test_the_parts_combine_and_train_in_half_precision(env, options, algorithm, policy):
    model = algorithm(env, policy=partial(policy, **options), total_timesteps=192, evaluation=Evaluation(validations=0))
    before = deepcopy(model.networks[0].memory)
    train(model, precision="bf16-mixed")
    assert not any(map(torch.equal, before.parameters(), model.networks[0].memory.parameters(), strict=True))
