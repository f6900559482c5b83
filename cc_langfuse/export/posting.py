"""Posts spans in requests of a size that the server takes, and finds the ones that it refuses."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from cc_langfuse.export import otlp
from cc_langfuse.export.failures import Failure, Invalid, TooLarge, Unsure
from cc_langfuse.export.transport import Transport

# Before compression.
REQUEST_BYTES = 1_000_000
SMALLEST_REQUEST_BYTES = 16_000
# Langfuse Cloud takes 5 MB.
LARGEST_SPAN_BYTES = 4_500_000
SHORTEST_CUT = 100


class Receipt(Struct):
    """What became of each span, by id. One that is named nowhere was certainly not stored."""

    accepted: set[str] = set()
    unsure: set[str] = set()
    # With the reason.
    refused: dict[str, str] = {}
    # What ended the posting early.
    failure: Failure | None = None


class Poster:
    def __init__(self, transport: Transport, stopping: Callable[[], bool]) -> None:
        self._transport, self._stopping = transport, stopping
        self._request_bytes = REQUEST_BYTES

    def post(self, spans: dict[str, bytes], *, check_first: bool, most_spans: int) -> Receipt:
        """`most_spans` is for each request. With `check_first`, none is risked on a server that fails an empty one."""
        receipt, ids, start = Receipt(), list(spans), 0
        try:
            if check_first:
                self._transport.check_export()
            while start < len(ids):
                end, size = start + 1, len(spans[ids[start]])
                limit = min(len(ids), start + most_spans)
                while end < limit and (size := size + len(spans[ids[end]])) <= self._request_bytes:
                    end += 1
                self._post({id: spans[id] for id in ids[start:end]}, receipt)
                start = end
        except Failure as failure:
            receipt.failure = failure
        return receipt

    def _post(self, spans: dict[str, bytes], receipt: Receipt, suspect: bool = False) -> None:
        if self._stopping():
            return
        size = sum(map(len, spans.values()))
        try:
            if size > LARGEST_SPAN_BYTES:
                raise TooLarge("The span is too large.")
            self._transport.export(list(spans.values()))
        except Unsure:
            receipt.unsure.update(spans)
            raise
        except (Invalid, TooLarge) as refusal:
            if not suspect:
                # If an empty request is refused as well, the spans are not to blame.
                self._transport.check_export()
            if len(spans) == 1:
                self._post_alone(spans, receipt, refusal)
                return
            if isinstance(refusal, TooLarge):
                self._request_bytes = max(SMALLEST_REQUEST_BYTES, min(self._request_bytes, size // 2))
            items = list(spans.items())
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                self._post(dict(half), receipt, suspect=True)
        else:
            receipt.accepted.update(spans)

    def _post_alone(self, spans: dict[str, bytes], receipt: Receipt, refusal: Failure) -> None:
        """A span that is too large goes again at half the size, for as long as cutting its texts can do that."""
        ((id, span),) = spans.items()
        limit = len(span) // 2
        while isinstance(refusal, TooLarge) and limit >= SHORTEST_CUT:
            shorter = otlp.shortened(span, limit)
            if len(shorter) < len(span) * 0.9:
                self._post({id: shorter}, receipt, suspect=True)
                return
            limit //= 2
        receipt.refused[id] = str(refusal)
