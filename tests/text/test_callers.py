"""Callers in the process: they wait for room, keep the loop free, and never share a stream."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import inferna
import pytest
from inferna.integrations import OpenAIClient
from support import user, wait_until_idle


def test_every_caller_waits_for_room(tiny_file):
    async def gathered():
        return await asyncio.gather(*(llm.acomplete("a", max_tokens=1) for _ in range(1500)))

    def through_the_client(_):
        return client.chat.completions.create(messages=[user("a")], max_tokens=50)

    with inferna.LLM(tiny_file, n_parallel=2, max_queue=1) as llm, ThreadPoolExecutor(8) as pool:
        batches = pool.map(lambda _: llm.batch(["a"] * 20, max_tokens=2), range(8))
        assert sum(map(len, batches)) == 160
        assert len(asyncio.run(gathered())) == 1500
        with OpenAIClient(llm) as client:
            assert len(list(pool.map(through_the_client, range(16)))) == 16


async def test_a_prompt_is_prepared_off_the_loop_as_it_was_given(tiny_llm):
    threads = []

    class Text(str):
        pass

    class Watched:
        def tolist(self):
            threads.append(threading.current_thread())
            return Text("hello")

    expected = await tiny_llm.achat([user(Watched())], max_tokens=5, temperature=0)
    messages = [user(Watched())]
    stream = tiny_llm.astream(messages, max_tokens=5, temperature=0)
    messages.clear()
    assert await stream.response() == expected
    assert len(threads) == 2 and threading.current_thread() not in threads


async def test_a_stream_that_is_closed_before_it_starts_stops(tiny_llm):
    streams = [tiny_llm.astream("a") for _ in range(20)]
    for stream in streams:
        stream.close()
    for stream in streams:
        with pytest.raises(inferna.CancelledError):
            await stream.response()
    await asyncio.to_thread(wait_until_idle, tiny_llm)


async def test_the_second_of_two_readers_gets_an_error(tiny_llm):
    stream = tiny_llm.astream("hi", max_tokens=500)
    first, second = await asyncio.gather(
        stream.response(), stream.response(), return_exceptions=True
    )
    assert len(first) == 500 and "another reader" in str(second)


def test_a_loop_goes_on_from_another_but_never_takes_turns_with_it(tiny_llm):
    whole = tiny_llm("hi", max_tokens=50, temperature=0)
    stream = tiny_llm("hi", max_tokens=50, temperature=0, stream=True)
    one, other = iter(stream), iter(stream)
    start = next(one) + next(other)
    with pytest.raises(inferna.InvalidArgumentError, match="another reader"):
        next(one)
    assert start + next(stream) + "".join(stream) == whole
