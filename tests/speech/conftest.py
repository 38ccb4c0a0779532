import inferna
import pytest
from inferna.whisper import load_audio
from support.sound import JFK, TINY


@pytest.fixture(scope="module")
def ears():
    with inferna.Transcriber(TINY) as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def jfk():
    return load_audio(JFK)
