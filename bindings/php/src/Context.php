<?php

declare(strict_types=1);

namespace Inferna;

/** A model's working memory, with numbered sequences. */
final class Context extends Handle
{
    /** The params are `adaptive_threads`, `embeddings`, `n_batch`, `n_ctx`, `n_seq_max` and `n_threads`. */
    public function __construct(Model $model, mixed ...$params)
    {
        parent::__construct(Library::handle('context_new', $model, Argument::options($params)));
    }

    public function nCtx(): int
    {
        return Library::int('context_n_ctx', $this);
    }

    /** Answers a prompt, as `LLM` does. The numbered sequences are left as they are. */
    public function generate(
        string $prompt,
        ?int $max_tokens = null,
        ?SamplerChain $sampler = null,
        mixed ...$options,
    ): Reply {
        $text = Argument::text('prompt', $prompt);
        $given = Argument::options(['max_tokens' => $max_tokens, ...$options]);
        return new Reply(Library::text('context_generate', $this, $text, $given, $sampler ?? 0, 0));
    }

    /** @return list<float> The vector of a text. The context must be one for `embeddings`. */
    public function getEmbedding(string $text): array
    {
        return Library::floats('context_get_embedding', $this, Argument::text('text', $text));
    }

    /** @param list<int> $tokens */
    public function decode(array $tokens, int $sequence = 0): void
    {
        Argument::tokens($tokens, fn ($ids) => Library::call('context_decode', $this, $sequence, $ids));
    }

    public function decodeBatch(Batch $batch): void
    {
        Library::call('context_decode_batch', $this, $batch);
    }

    /** @return list<int> */
    public function tokens(int $sequence = 0): array
    {
        return Library::tokens('context_tokens', $this, $sequence);
    }

    /** @return list<float> */
    public function logits(int $sequence = 0): array
    {
        return Library::floats('context_logits', $this, $sequence);
    }

    /** Chooses a sequence's next token. It is not added until it is decoded. */
    public function sample(SamplerChain $sampler, int $sequence = 0): int
    {
        return Library::int('context_sample', $this, $sequence, $sampler);
    }

    public function truncate(int $length, int $sequence = 0): void
    {
        Library::call('context_truncate', $this, $sequence, $length);
    }

    public function clear(): void
    {
        Library::call('context_clear', $this);
    }
}
