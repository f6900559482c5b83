"""Tries the URL and the keys, and writes nothing."""

from __future__ import annotations

from contextlib import closing

from msgspec import Struct

from cc_langfuse.errors import UserError
from cc_langfuse.export.api import Api
from cc_langfuse.export.failures import Failure
from cc_langfuse.export.transport import Transport
from cc_langfuse.settings import Settings

OLDEST_LANGFUSE = (3, 98, 2)


class Connection(Struct, frozen=True):
    host: str
    # These are empty for a collector, and where the server does not say.
    project: str = ""
    version: str = ""


def check_connection(settings: Settings) -> Connection:
    """Raises UserError with the cause and the fix."""
    with closing(Transport(settings)) as transport:
        api = Api(transport, patient=False)
        try:
            transport.check_export()
            project = api.project()
            version = "" if transport.collector else api.version()
        except Failure as failure:
            raise UserError(str(failure)) from failure
    numbers = tuple(int(part) for part in version.partition("-")[0].split(".") if part.isdecimal())
    if len(numbers) == 3 and numbers < OLDEST_LANGFUSE:
        raise UserError(f"{transport.route.host} runs Langfuse {version}; 3.98.2 or later is needed. Upgrade it.")
    return Connection(transport.route.host, project.name if project else "", version)
