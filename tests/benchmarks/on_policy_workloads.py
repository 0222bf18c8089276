"""On-policy workloads. The peers normalise neither observations nor rewards, so that is off here too.

The peers have no REINFORCE, VPG, online actor-critic or A3C. Those are set against Stable-Baselines3's
A2C, with the same networks, rollouts and number of gradient steps.
"""

from dataclasses import replace

from workloads import ALSO_COMPILED, Workload

CLASSIC = "CartPole-v1", "Pendulum-v1", "Acrobot-v1"
LIKE_A2C = {"a2c": {"optimizer": "rmsprop"}, "a3c": {"optimizer": "rmsprop"}, "vpg": {"epochs": 1, "batch_size": None}}


def workload(env, num_envs, agent, peer_class, peer, rollouts, target):
    agent = agent | {"normalize_obs": False, "normalize_reward": False}
    rollout = num_envs * agent["rollout_steps"]
    first_update = 2 if agent["name"] == "reinforce" else 1  # It waits for the end of an episode.
    warmup, peer = rollout * max(rollouts // 8, first_update), peer | {"n_steps": agent["rollout_steps"]}
    return Workload(env, num_envs, agent, peer_class, peer, warmup=warmup, steps=rollouts * rollout, target=target)


def ppo(env, num_envs, rollout_steps, batch_size, epochs, rollouts, target):
    agent = {"name": "ppo", "rollout_steps": rollout_steps, "batch_size": batch_size, "epochs": epochs}
    return workload(env, num_envs, agent, "PPO", {"batch_size": batch_size, "n_epochs": epochs}, rollouts, target)


def recurrent_ppo(env, num_envs, rollout_steps, epochs, rollouts, target):
    """An LSTM of 64 before the usual layers. Ours also has a linear layer before the LSTM, so it does more work."""
    plain = ppo(env, num_envs, rollout_steps, num_envs * rollout_steps, epochs, rollouts, target)
    memory = {"name": "lstm", "size": 64, "head": {"hidden": [64, 64]}, "skip": False, "last_action": False}
    agent = plain.agent | {"memory": memory, "network": {"hidden": []}}
    peer = plain.peer_options | {"policy_kwargs": {"lstm_hidden_size": 64}}
    changed = {"peer_class": "RecurrentPPO", "peer_policy": "MlpLstmPolicy", "peers": ("sb3",)}
    return replace(plain, agent=agent, peer_options=peer, **changed)


def one_step_a_rollout(name, num_envs, rollout_steps, rollouts, target=2):
    agent = {"name": name, "rollout_steps": rollout_steps, **LIKE_A2C.get(name, {})}
    return workload("CartPole-v1", num_envs, agent, "A2C", {}, rollouts, target)


def against_rejax(env, num_envs, rollout_steps, epochs, target):
    """Half a million steps on compiled envs, which take about a second."""
    rollouts = 2**19 // (num_envs * rollout_steps)
    return replace(
        ppo(env, num_envs, rollout_steps, 256, epochs, rollouts, target), peers=("rejax",), vectors=("compiled",)
    )


WORKLOADS = {
    "ppo-cartpole": ppo("CartPole-v1", 8, 128, batch_size=256, epochs=4, rollouts=16, target=3),
    "ppo-halfcheetah": ppo("HalfCheetah-v5", 1, 2048, batch_size=64, epochs=10, rollouts=1, target=4),
    "ppo-lstm-cartpole": recurrent_ppo("CartPole-v1", 8, 32, epochs=4, rollouts=64, target=5),
    "a2c-cartpole": one_step_a_rollout("a2c", 8, 5, rollouts=128, target=4),
    "trpo-pendulum": workload("Pendulum-v1", 2, {"name": "trpo", "rollout_steps": 1024}, "TRPO", {}, 2, target=3),
    "reinforce-cartpole": one_step_a_rollout("reinforce", 1, 512, rollouts=4),
    "vpg-cartpole": one_step_a_rollout("vpg", 1, 512, rollouts=4),
    "actor-critic-cartpole": one_step_a_rollout("actor_critic", 1, 1, rollouts=256),
    "a3c-cartpole": one_step_a_rollout("a3c", 8, 5, rollouts=128),
    "ppo-cartpole-8": against_rejax("CartPole-v1", 8, 128, epochs=4, target=1),
    "ppo-pendulum-4": against_rejax("Pendulum-v1", 4, 1024, epochs=2, target=1),
    "ppo-acrobot-16": against_rejax("Acrobot-v1", 16, 256, epochs=4, target=1),
    **{f"ppo-{env[:-3].lower()}-256": against_rejax(env, 256, 32, epochs=4, target=2) for env in CLASSIC},
}
for name in ("ppo-cartpole", "a2c-cartpole", "trpo-pendulum"):
    WORKLOADS[name] = replace(WORKLOADS[name], vectors=ALSO_COMPILED)
