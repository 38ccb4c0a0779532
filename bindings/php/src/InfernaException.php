<?php

declare(strict_types=1);

namespace Inferna;

/** An error of the library's. `getCode` gives the number of its `kind`. */
final class InfernaException extends \RuntimeException
{
    public function __construct(public readonly ErrorCode $kind, string $message)
    {
        parent::__construct($message, $kind->value);
    }
}
