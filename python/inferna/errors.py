"""The exceptions that inferna raises. All derive from `InfernaError`."""


class InfernaError(Exception):
    """The base of every error that inferna raises."""


class InvalidArgumentError(InfernaError, ValueError, TypeError):
    """An argument is unknown, or has a value that cannot be honoured. The message names it."""


class ContextOverflowError(InfernaError, ValueError):
    """The prompt leaves no room for a reply."""

    prompt_tokens: int
    """Tokens in the prompt."""
    n_ctx: int
    """Tokens that the context holds."""

    def __init__(self, message: str, prompt_tokens: int = 0, n_ctx: int = 0) -> None:
        super().__init__(message)
        self.prompt_tokens = prompt_tokens
        self.n_ctx = n_ctx


class ModelNotFoundError(InfernaError, FileNotFoundError):
    """No file, folder, repository or short name matches."""


class InvalidModelError(InfernaError, ValueError):
    """The model is damaged, or of a kind that cannot do what was asked."""


class DownloadError(InfernaError, OSError):
    """The hub could not be reached, or refused."""


class FileError(InfernaError, OSError):
    """A file could not be read or written."""


class TemplateError(InfernaError, ValueError):
    """The chat template is missing or broken, or refuses the conversation."""


class ParseError(InfernaError, ValueError):
    """A reply does not fit its `response_format`, or a call does not fit its strict tool."""


class UnsupportedCpuError(InfernaError, RuntimeError):
    """This CPU lacks instructions that this build needs."""


class MissingExtraError(InfernaError, ImportError):
    """A feature needs an optional package that is not installed."""


class OutOfMemoryError(InfernaError, MemoryError):
    """There is too little free memory."""


class QueueFullError(InfernaError, RuntimeError):
    """A server has `max_queue` requests waiting. Callers in its own process wait for room."""


class ClosedError(InfernaError, RuntimeError):
    """The model was closed."""


class CancelledError(InfernaError, RuntimeError):
    """The response of a stream was asked for after the stream was closed."""


class ForkError(InfernaError, RuntimeError):
    """A model was used in a forked child, which has none of its parent's threads."""


class EngineError(InfernaError, RuntimeError):
    """The engine failed for a reason that the caller did not cause."""
