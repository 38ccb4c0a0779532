"""One call of `LLM.classify`."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _arguments, _native
from ._classify import Classifier, ClassifyOptions, Labels
from ._frames import Rows, rows_of
from ._many import Many
from ._template import TEMPLATE_ADVICE, Template
from .response import Response

if TYPE_CHECKING:
    from .llm import LLM

_KEPT_BIASES = 16


class Classifying:
    """Its `probes` are run first, and then its `rows`."""

    def __init__(self, llm: "LLM", texts: Rows, labels: Labels, options: Mapping[str, Any]) -> None:
        _arguments.check_names(options, ClassifyOptions)
        rest = dict(options)
        template = Template.taken_from(rest)
        listed = [texts] if isinstance(texts, str) else texts
        self._rows = rows_of("texts", listed, template.needed, TEMPLATE_ADVICE)
        self._progress = rest.pop("progress", True)
        self._classifier = Classifier(labels, template, rest.pop("examples", None))
        self._options, _ = llm._per_call(_arguments.normalize(self._classifier.options | rest))
        self._llm = llm
        # With its probes known, a call for one row costs one row.
        adapters = llm.adapters, llm._adapter_fingerprints
        self._key = json.dumps([self._classifier.probes, self._options, adapters])
        self._bias = llm._biases.get(self._key)

    def _replies(self) -> _native.Replies:
        return _native.Replies(self._llm._model, self._options)

    def probes(self) -> Many:
        """They are left out if their bias is known."""
        probes = self._classifier.probes if self._bias is None else ()
        return Many(self._replies(), "", probes, str)

    def rows(self, probed: list[Response], return_exceptions: bool) -> Many:
        """`probed` are the results of `probes`."""
        kept = self._llm._biases
        if len(kept) >= _KEPT_BIASES:
            kept.clear()
        bias = kept.setdefault(self._key, self._bias or self._classifier.bias(probed))
        return Many(
            self._replies(),
            "texts",
            self._rows,
            self._classifier.prompt,
            return_exceptions,
            self._progress,
            read=lambda reply: self._classifier.read(reply, bias),
        )
