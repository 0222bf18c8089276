from rlframe import Context, Model, ModelSpec, NetworkSpec, option


class Ensemble(ModelSpec):
    """Networks that learn the next observation, the reward and termination, and report their held-out error."""

    replayable = True
    role = "learned model"

    members: int = option(3, "Networks, each with its own first weights and batches.", ge=1, le=64)
    network: NetworkSpec = option({"name": "mlp", "hidden": [128, 128]}, "The architecture of each member.")
    lr: float = option(3e-3, "Adam's learning rate as a round of training begins; it falls to 0 in each.", gt=0)
    batch_size: int = option(128, "Transitions for each member in one gradient step.", ge=1, le=65_536)
    warmup_steps: int = option(250, "Steps, summed over envs, before the first round.", ge=1)
    train_every: int = option(250, "Steps, summed over envs, between two rounds.", ge=1)
    gradient_steps: int = option(500, "Gradient steps in each round.", ge=1)
    holdout: float = option(0.1, "The share of steps that only measure the error, and never train.", ge=0.001, le=0.5)
    capacity: int = option(100_000, "The newest transitions that are kept for training.", ge=1, le=10**7)

    def build(self, context: Context) -> Model:
        from .ensemble import EnsembleModel

        return EnsembleModel(self, context)
