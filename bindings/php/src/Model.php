<?php

declare(strict_types=1);

namespace Inferna;

/** Weights and a vocabulary, which contexts share and keep after it is closed. */
final class Model extends Handle
{
    /**
     * The params are `devices`, `kernels`, `main_gpu`, `n_gpu_layers`, `split_mode`, `tensor_split`
     * and `use_mmap`.
     */
    public static function load(string $model, mixed ...$params): self
    {
        $name = Argument::text('model', $model);
        return new self(Library::handle('model_load', $name, Argument::options($params), 0));
    }

    public static function builder(string $model): ModelBuilder
    {
        return new ModelBuilder($model);
    }

    public function vocabSize(): int
    {
        return Library::int('model_vocab_size', $this);
    }

    public function embeddingDim(): int
    {
        return Library::int('model_embedding_dim', $this);
    }

    public function nCtxTrain(): int
    {
        return Library::int('model_n_ctx_train', $this);
    }

    public function isEndToken(int $token): bool
    {
        return Library::bool('model_is_end_token', $this, $token);
    }

    /** @return list<int> */
    public function tokenize(string $text, bool $addBos = false, bool $parseSpecial = true): array
    {
        $given = Argument::text('text', $text);
        return Library::tokens('model_tokenize', $this, $given, $addBos, $parseSpecial);
    }

    /** @param list<int> $tokens */
    public function detokenize(array $tokens): string
    {
        return Argument::tokens($tokens, fn ($ids) => Library::text('model_detokenize', $this, $ids));
    }
}
