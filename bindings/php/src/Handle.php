<?php

declare(strict_types=1);

namespace Inferna;

/** An object of the library's. It is freed with its last reference, or sooner by `close`. */
abstract class Handle
{
    protected function __construct(private readonly int $number)
    {
    }

    /** @internal */
    public function number(): int
    {
        return $this->number;
    }

    /** Frees it now. Later calls throw `ErrorCode::Closed`. */
    public function close(): void
    {
        if (isset($this->number)) {
            Library::ffi()->inferna_close($this->number);
        }
    }

    public function __destruct()
    {
        $this->close();
    }

    // A copy would close the original.
    private function __clone()
    {
    }

    public function __serialize(): array
    {
        throw new \LogicException(static::class . ' cannot be serialized');
    }

    public function __unserialize(array $data): void
    {
        throw new \LogicException(static::class . ' cannot be unserialized');
    }
}
