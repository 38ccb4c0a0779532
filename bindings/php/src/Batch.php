<?php

declare(strict_types=1);

namespace Inferna;

/** Tokens for several sequences, to be decoded together. */
final class Batch extends Handle implements \Countable
{
    public function __construct(int $maxTokens = 512, int $nSequences = 1)
    {
        parent::__construct(Library::handle('batch_new', $maxTokens, $nSequences));
    }

    /** @param list<int> $tokens */
    public function addSequence(int $sequence, array $tokens): void
    {
        $add = fn ($ids) => Library::call('batch_add_sequence', $this, $sequence, $ids);
        Argument::tokens($tokens, $add);
    }

    public function count(): int
    {
        return Library::int('batch_size', $this);
    }

    public function clear(): void
    {
        Library::call('batch_clear', $this);
    }
}
