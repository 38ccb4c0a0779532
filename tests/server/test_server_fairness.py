"""One client's work does not shut out another's."""

import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import tiny, wait_until
from support.servers import CHAT, ENDLESS, HELLO, connect, raw_request, serve


def test_a_short_request_passes_a_batch_of_endless_ones(tiny_llm):
    with serve(tiny_llm) as client, connect(client.url) as socket:
        batch = {"prompts": [f"p{i}" for i in range(256)], "max_tokens": 60_000}
        socket.sendall(raw_request("/v1/batch", batch))
        wait_until(lambda: tiny_llm.status().waiting > 200)
        assert client.post(CHAT, json=HELLO).is_success
        assert tiny_llm.status().waiting > 200


def test_a_batch_larger_than_the_queue_is_taken_when_idle(tmp_path):
    with serve(tiny.random_model(tmp_path / "m.gguf", suppress=False), max_queue=4) as client:
        batch = {"prompts": ["a"] * 20, "choices": list("abcde")}
        assert len(client.post("/v1/batch", json=batch).json()["responses"]) == 20


def test_an_endless_reproducible_request_gives_way(tiny_llm):
    ask = ENDLESS | {"stream": True, "reproducible": True}
    with serve(tiny_llm) as client, client.stream("POST", CHAT, json=ask):
        assert client.post(CHAT, json=HELLO).is_success
        assert tiny_llm.status().steps < 30_000


@pytest.mark.slow
def test_two_models_take_turns_in_a_budget_for_one(tmp_path, caplog):
    caplog.set_level(logging.INFO, "inferna")
    file, answered, stop = tiny.scripted_model(tmp_path / "m.gguf"), [], threading.Event()
    models = [{"model": file, "name": name} for name in "ab"]
    with serve(*models, memory_budget=3, n_threads=1) as client, ThreadPoolExecutor() as pool:

        def keep_asking(name, length):
            while not stop.is_set():
                ask = HELLO | {"model": name, "max_tokens": length, "ignore_eos": True}
                answered.append(client.post(CHAT, json=ask).json()["model"])

        askers = [pool.submit(keep_asking, *it) for it in zip("aaab", (31, 47, 59, 5), strict=True)]
        try:
            wait_until(lambda: re.search("a.*b.*a|b.*a.*b", "".join(answered)))
        finally:
            stop.set()
        [asker.result() for asker in askers]
    assert 3 <= caplog.text.count(" loaded ") < len(answered) / 4


def test_the_log_has_a_streams_whole_time_and_an_unknown_path(tiny_llm, caplog):
    caplog.set_level(logging.INFO, "inferna")
    with serve(tiny_llm) as client:
        client.get("/nowhere?key=secret")
        with client.stream("POST", CHAT, json=ENDLESS | {"stream": True}):
            time.sleep(0.2)
    tiny_llm.tokenize("")
    assert 'GET "/nowhere" 404' in caplog.text
    assert int(re.search(rf"{CHAT} 200 (\d+) ms", caplog.text)[1]) >= 200
