<?php

declare(strict_types=1);

namespace Inferna;

/**
 * Cancels a stream.
 *
 * @internal
 */
final class Signal extends Handle
{
    public function __construct()
    {
        parent::__construct(Library::handle('signal_new'));
    }
}
