import numpy as np

from rlframe import Array, Context, ReplayBuffer, ReplayBufferSpec, Sample, State, Transition, option


class Replay(ReplayBufferSpec):
    """Uniform samples from the newest transitions, with n-step rewards."""

    capacity: int = option(1_000_000, "Transitions held, summed over envs.", ge=1, lt=2**31)
    n_step: int = option(1, "Rewards summed before the bootstrap, where the episode lasts that long.", ge=1, le=1000)

    def build(self, context: Context) -> ReplayBuffer:
        return Ring(self, context)


class Ring(ReplayBuffer):
    """Holds each observation once.

    ``link[i]`` is the slot of the same episode's next step, whose ``obs`` is step i's ``next_obs``.
    Where there is no such step, at the end of an episode or at an env's newest step, ``link[i]`` is
    negative and ``~link[i]`` is the row of ``last`` that holds it.
    """

    def __init__(self, spec: Replay, context: Context) -> None:
        self.spec, self.rng = spec, context.generator()
        observations, actions = context.observations, context.actions
        columns = {
            "obs": (observations.shape, observations.dtype),
            "action": (actions.shape, actions.dtype),
            "reward": ((), np.dtype(np.float32)),
            "terminated": ((), np.dtype(bool)),
            "link": ((), np.dtype(np.int32)),
        } | ({"mask": ((actions.n,), np.dtype(bool))} if context.masked else {})
        # Zeroed pages take memory only once they are written.
        self.slots = {name: np.zeros((spec.capacity, *shape), dtype) for name, (shape, dtype) in columns.items()}
        self.last = {name: self.slots[name][:0].copy() for name in ("obs", "mask") if name in columns}
        self.free: list[int] = []
        self.newest = [-1] * context.num_envs
        """For each env in mid-episode, the count at which its newest step was added."""
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.spec.capacity)

    def add(self, transition: Transition) -> None:
        slots, capacity, link = self.slots, self.spec.capacity, self.slots["link"]
        for row, env in enumerate(transition.env.tolist()):
            slot, previous = self.added % capacity, self.newest[env]
            if self.added >= capacity and link[slot] < 0:
                self.free.append(int(~link[slot]))
            if previous >= 0 and self.added - previous < capacity:
                place = int(~link[previous % capacity])
                link[previous % capacity] = slot
            else:
                place = self._place()
            link[slot] = ~place
            for name in slots.keys() - {"link"}:
                slots[name][slot] = getattr(transition, name)[row]
            for name, last in self.last.items():
                last[place] = getattr(transition, f"next_{name}")[row]
            self.newest[env] = -1 if transition.terminated[row] or transition.truncated[row] else self.added
            self.added += 1

    def _place(self) -> int:
        if not self.free:
            size = len(self.last["obs"])
            more = size // 2 + 1
            self.last = {name: np.resize(last, (size + more, *last.shape[1:])) for name, last in self.last.items()}
            self.free = list(range(size, size + more))
        return self.free.pop()

    def truncate(self, envs: Array) -> None:
        for env in envs:
            self.newest[env] = -1

    def sample(self, size: int, gamma: float) -> Sample:
        slots = self.slots
        first = end = self.rng.integers(len(self), size=size)
        reward, discount = slots["reward"].take(first), np.full(size, gamma, np.float32)
        for _ in range(self.spec.n_step - 1):
            following = slots["link"].take(end)
            goes_on = following >= 0
            end = np.where(goes_on, following, end)
            reward += goes_on * discount * slots["reward"].take(end)
            discount[goes_on] *= gamma
        discount[slots["terminated"].take(end)] = 0
        link = slots["link"].take(end)
        (ends,) = (link < 0).nonzero()
        now, after = {}, {}
        for name, last in self.last.items():
            now[name], after[name] = slots[name].take(first, 0), slots[name].take(link, 0, mode="clip")
            after[name][ends] = last[~link[ends]]
        action, weight = slots["action"].take(first, 0), np.ones(size, np.float32)
        return Sample(
            now["obs"],
            action,
            reward,
            after["obs"],
            discount,
            weight,
            first,
            now.get("mask"),
            after.get("mask"),
        )

    def state_dict(self) -> State:
        filled = {name: column[: len(self)] for name, column in self.slots.items()}
        return {**super().state_dict(), "slots": filled, "free": np.array(self.free, np.int64)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name not in ("slots", "free")})
        self.free = state["free"].tolist()
        for name, filled in state["slots"].items():
            self.slots[name][: len(filled)] = filled
