"""inferna's errors as LangChain's."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core import exceptions

from ... import errors


class ContextOverflowError(errors.ContextOverflowError, exceptions.ContextOverflowError):
    """A full context, for a handler of either library's error."""


@contextmanager
def langchain_errors() -> Iterator[None]:
    try:
        yield
    except errors.ContextOverflowError as error:
        both = ContextOverflowError(str(error), error.prompt_tokens, error.n_ctx)
        raise both.with_traceback(error.__traceback__) from None
