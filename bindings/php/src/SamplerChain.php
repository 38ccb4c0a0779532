<?php

declare(strict_types=1);

namespace Inferna;

/**
 * Chooses tokens. Penalties and DRY act first, the filters in the order added, and Mirostat last.
 * A null argument takes its default.
 */
final class SamplerChain extends Handle
{
    public function __construct()
    {
        parent::__construct(Library::handle('chain_new'));
    }

    private function add(string $kind, int|float|null ...$arguments): self
    {
        $given = array_filter($arguments, fn ($value) => $value !== null);
        Library::call('chain_add', $this, $kind, Argument::options($given));
        return $this;
    }

    public function addGreedy(): self
    {
        return $this->add('greedy');
    }

    public function addDist(int $seed): self
    {
        return $this->add('dist', seed: $seed);
    }

    public function addTemperature(float $temperature): self
    {
        return $this->add('temperature', temperature: $temperature);
    }

    public function addTopK(int $k): self
    {
        return $this->add('top_k', k: $k);
    }

    public function addTopP(float $p, ?int $minKeep = null): self
    {
        return $this->add('top_p', p: $p, min_keep: $minKeep);
    }

    public function addMinP(float $p, ?int $minKeep = null): self
    {
        return $this->add('min_p', p: $p, min_keep: $minKeep);
    }

    public function addTypical(float $p, ?int $minKeep = null): self
    {
        return $this->add('typical', p: $p, min_keep: $minKeep);
    }

    public function addTopNSigma(float $n): self
    {
        return $this->add('top_n_sigma', n: $n);
    }

    public function addXtc(float $probability, ?float $threshold = null): self
    {
        return $this->add('xtc', probability: $probability, threshold: $threshold);
    }

    public function addPenalties(
        ?int $lastN = null,
        ?float $repeat = null,
        ?float $frequency = null,
        ?float $presence = null,
    ): self {
        return $this->add('penalties', ...compact('repeat', 'frequency', 'presence'), last_n: $lastN);
    }

    public function addDry(float $multiplier, ?float $base = null, ?int $allowedLength = null): self
    {
        return $this->add('dry', multiplier: $multiplier, base: $base, allowed_length: $allowedLength);
    }

    public function addMirostat(?int $version = null, ?float $tau = null, ?float $eta = null): self
    {
        return $this->add('mirostat', version: $version, tau: $tau, eta: $eta);
    }

    /** Forgets what it has sampled, and returns to its seed. */
    public function reset(): void
    {
        Library::call('chain_reset', $this);
    }
}
