import asyncio

import pytest


@pytest.fixture(params=["blocking", "async"])
def do(request):
    """Calls an agent's method by its name, or its async form. Events come as a list."""

    async def concurrently(agent, method, args, kwargs):
        made = getattr(agent, f"a{method}")(*args, **kwargs)
        return [event async for event in made] if "stream" in method else await made

    def call(agent, method, *args, **kwargs):
        if request.param == "async":
            return asyncio.run(concurrently(agent, method, args, kwargs))
        made = getattr(agent, method)(*args, **kwargs)
        return list(made) if "stream" in method else made

    return call
