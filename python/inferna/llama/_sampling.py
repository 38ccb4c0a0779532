"""Samplers in an order of the caller's choosing."""

from typing import Self

from .. import _native


class SamplerChain:
    """Chooses tokens for `Context.sample` and `Context.generate`.

    Penalties and DRY act first, the filters in the order added, and Mirostat last. A token is then
    drawn from what is left. Each `add_` method returns the chain.
    """

    def __init__(self) -> None:
        self._chain = _native.Chain()

    def _add(self, kind: str, **arguments: float) -> Self:
        self._chain.add(kind, arguments)
        return self

    def add_greedy(self) -> Self:
        """Keeps only the likeliest token."""
        return self._add("greedy")

    def add_dist(self, seed: int) -> Self:
        """Seeds the draw at the end of the chain."""
        return self._add("dist", seed=seed)

    def add_temperature(self, temperature: float) -> Self:
        """Divides the logits by `temperature`."""
        return self._add("temperature", temperature=temperature)

    def add_top_k(self, k: int) -> Self:
        """Keeps the `k` likeliest tokens; 0 keeps all."""
        return self._add("top_k", k=k)

    def add_top_p(self, p: float, min_keep: int = 1) -> Self:
        """Keeps the likeliest tokens up to a total probability of `p`."""
        return self._add("top_p", p=p, min_keep=min_keep)

    def add_min_p(self, p: float, min_keep: int = 1) -> Self:
        """Keeps the tokens that are at least `p` as likely as the best."""
        return self._add("min_p", p=p, min_keep=min_keep)

    def add_typical(self, p: float, min_keep: int = 1) -> Self:
        """Keeps the most typical tokens up to a total probability of `p`."""
        return self._add("typical", p=p, min_keep=min_keep)

    def add_top_n_sigma(self, n: float) -> Self:
        """Keeps the tokens within `n` standard deviations of the best logit."""
        return self._add("top_n_sigma", n=n)

    def add_xtc(self, probability: float, threshold: float = 0.1) -> Self:
        """With this probability, drops all but the last of the tokens that reach `threshold`."""
        return self._add("xtc", probability=probability, threshold=threshold)

    def add_penalties(
        self, last_n: int = 64, repeat: float = 1, frequency: float = 0, presence: float = 0
    ) -> Self:
        """Discourages the last `last_n` tokens, and those that the chain has sampled."""
        return self._add(
            "penalties", last_n=last_n, repeat=repeat, frequency=frequency, presence=presence
        )

    def add_dry(self, multiplier: float, base: float = 1.75, allowed_length: int = 2) -> Self:
        """Discourages the token that would make a repeat longer."""
        return self._add("dry", multiplier=multiplier, base=base, allowed_length=allowed_length)

    def add_mirostat(self, version: int = 2, tau: float = 5, eta: float = 0.1) -> Self:
        """Steers each token's surprise towards `tau` bits."""
        return self._add("mirostat", version=version, tau=tau, eta=eta)

    def reset(self) -> None:
        """Forgets what it has sampled, and returns to its seed."""
        self._chain.reset()
