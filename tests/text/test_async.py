import asyncio

import inferna
import pytest
from support import ANSWER, QUESTION, user, wait_until, wait_until_idle


def test_every_async_call_gives_the_same_text(llm):
    async def main():
        seen = []
        stream = llm.astream([user(QUESTION)], temperature=0)
        return [
            "".join([chunk async for chunk in stream]),
            await stream.response(),
            await llm.achat([user(QUESTION)], temperature=0),
            await llm.acomplete(QUESTION, temperature=0, on_token=seen.append),
            "".join(seen),
        ]

    assert asyncio.run(main()) == [ANSWER] * 5


@pytest.mark.slow
def test_tasks_share_a_batch_and_leave_the_loop_free(tiny_llm):
    async def main():
        replies = asyncio.gather(*(tiny_llm.acomplete("a", max_tokens=200) for _ in range(300)))
        ticks = 0
        while not replies.done():
            await asyncio.sleep(0.001)
            ticks += 1
        return ticks, {len(reply) for reply in replies.result()}

    ticks, lengths = asyncio.run(main())
    assert ticks > 2 and lengths == {200} and tiny_llm.status().largest_batch == 32


async def whole(model, started):
    asyncio.get_running_loop().call_later(0.05, started.set)
    await model.acomplete("a")


async def waiting_for_a_chunk(model, started):
    async for _ in model.astream("a"):
        started.set()


async def between_chunks(model, started):
    stream = model.astream("a")
    async for _ in stream:
        started.set()
        await asyncio.sleep(60)


@pytest.mark.parametrize("reader", [whole, waiting_for_a_chunk, between_chunks])
def test_cancelling_the_task_cancels_the_work(tiny_llm, reader):
    async def main():
        started = asyncio.Event()
        task = asyncio.create_task(reader(tiny_llm, started))
        await started.wait()
        await asyncio.to_thread(wait_until, lambda: tiny_llm.status().tokens_processed)
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as traceback_is_kept:
            await task
        await asyncio.to_thread(wait_until_idle, tiny_llm)
        return traceback_is_kept

    asyncio.run(main())
    assert 0 < tiny_llm.status().tokens_processed < 60_000


def test_errors_reach_the_awaiter(tiny_llm):
    async def main():
        with pytest.raises(inferna.InvalidArgumentError, match="top_p"):
            await tiny_llm.acomplete("a", top_p=2)
        with pytest.raises(inferna.InvalidArgumentError, match="astream"):
            await tiny_llm.achat([user("a")], stream=True)
        asyncio.get_running_loop().call_later(0.05, tiny_llm.close)
        with pytest.raises(inferna.ClosedError):
            await tiny_llm.acomplete("a")

    asyncio.run(main())
