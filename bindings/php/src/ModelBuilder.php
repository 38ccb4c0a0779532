<?php

declare(strict_types=1);

namespace Inferna;

/** Sets the params of `Model::load` one call at a time. */
final class ModelBuilder
{
    private array $params = [];

    public function __construct(private readonly string $model)
    {
    }

    public function gpuLayers(int $layers): self
    {
        $this->params['n_gpu_layers'] = $layers;
        return $this;
    }

    public function useMmap(bool $mapped): self
    {
        $this->params['use_mmap'] = $mapped;
        return $this;
    }

    public function kernels(bool $ours): self
    {
        $this->params['kernels'] = $ours;
        return $this;
    }

    public function build(): Model
    {
        return Model::load($this->model, ...$this->params);
    }
}
