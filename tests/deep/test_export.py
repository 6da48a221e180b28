import equinox as eqx
import gymnasium
import jax
import numpy as np
import pytest
from tiny_envs import QUICK, Match, Mixed, Recall, Spot

import upslope
from upslope.mdp import open_model

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx")


def layered(inputs, outputs, key):
    first, second = jax.random.split(key)
    return eqx.nn.Sequential(
        [
            eqx.nn.MLP(inputs, 8, 8, 1, activation=jax.nn.gelu, key=first),
            eqx.nn.LayerNorm(8),
            eqx.nn.MLP(8, outputs, 8, 1, key=second),
        ]
    )


@pytest.mark.parametrize(
    ("source", "make", "network"),
    [
        ("CartPole-v1", lambda: gymnasium.make("CartPole-v1"), None),
        ("Pendulum-v1", lambda: gymnasium.make("Pendulum-v1"), layered),
        (Mixed, Mixed, None),
        ("river-swim", lambda: open_model("river-swim").to_env(), None),
    ],
)
def test_onnx_runtime_acts_as_the_policy_does(tmp_path, source, make, network):
    policy = upslope.train(source, steps=3000, network=network, **QUICK).policy
    exported = upslope.export(policy, out=tmp_path / "policy.onnx")
    session, env, spaces = onnxruntime.InferenceSession(exported.out), make(), policy.agent.spaces
    env.observation_space.seed(0)
    observations = [env.observation_space.sample() for _ in range(20)]
    mask = Mixed.MASK if policy.needs_mask else None

    layout = spaces.observations.layout
    parts = zip(*map(layout.take, observations), strict=True)
    feed = dict(zip(layout.names("obs"), map(np.array, parts), strict=True))
    feed |= {"step": np.arange(20)} if "step" in exported.inputs else {}
    feed |= {} if mask is None else {"action_mask": np.tile(mask, (20, 1))}
    *actions, values = session.run(None, feed)

    policy.reset()
    for row, observation in enumerate(observations):
        assert values[row] == pytest.approx(policy.value(observation), rel=1e-3, abs=1e-3)
        expected = spaces.actions.layout.take(policy.act(observation, action_mask=mask))
        for found, wanted in zip(actions, expected, strict=True):
            np.testing.assert_allclose(found[row], wanted, atol=1e-5)
            assert found.dtype == np.asarray(wanted).dtype


@pytest.mark.parametrize("make", [Recall, lambda: Spot((40, 40, 3), 1.0)])
def test_images_and_memory_are_exported(tmp_path, make):
    policy = upslope.train(make, steps=512, recurrent=True, **QUICK).policy
    session = onnxruntime.InferenceSession(upslope.export(policy, out=tmp_path / "p.onnx").out)
    space, memory = make().observation_space, np.zeros((1, 16), np.float32)
    mask = {"action_mask": Recall.MASK} if policy.needs_mask else {}
    space.seed(0)
    for observation in [space.sample() for _ in range(6)]:
        feed = {name: np.array([part]) for name, part in (mask | {"obs": observation}).items()}
        action, value, memory = session.run(None, feed | {"memory": memory})
        assert value[0] == pytest.approx(policy.value(observation), abs=1e-4)
        assert action[0] == policy.act(observation, **mask)


def test_the_command_names_inputs_and_outputs_and_overwrites_nothing(cli, tmp_path):
    upslope.train(Match, steps=128, out=tmp_path / "run", **QUICK)
    arguments = ("export", tmp_path / "run", "--out", tmp_path / "policy.onnx", "--json")
    result = cli(*arguments).json
    assert (list(result["inputs"]), list(result["outputs"])) == (["obs"], ["action", "value"])
    assert cli(*arguments).status == 2


def test_an_operation_that_cannot_be_written_is_named(tmp_path):
    def unusual(inputs, outputs, key):
        return eqx.nn.MLP(inputs, outputs, 4, 1, final_activation=jax.numpy.arctan, key=key)

    run = upslope.train(Match, steps=128, network=unusual, **QUICK)
    with pytest.raises(upslope.InputError, match="atan"):
        upslope.export(run, out=tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
