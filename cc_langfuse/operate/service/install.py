"""Installs and removes the service. Each function gives the lines to show."""

from __future__ import annotations

import shutil

from cc_langfuse.delivery.http import Transport
from cc_langfuse.errors import UserError
from cc_langfuse.operate.files import replacing, update_settings_file
from cc_langfuse.operate.service.managers import Launchd, Systemd
from cc_langfuse.operate.service.start_command import plan_start
from cc_langfuse.settings import Settings


def service_manager() -> Systemd | Launchd:
    for manager in (Launchd(), Systemd()):
        if shutil.which(manager.program):
            return manager
    raise UserError(
        "This system has neither systemd nor launchd. Have its own scheduler or supervisor run `cc-langfuse` at login."
    )


def install_service(settings: Settings, watcher_pid: int | None) -> list[str]:
    _refuse_what_cannot_start(settings)
    manager, launch = service_manager(), plan_start(settings)
    said = []
    if watcher_pid and not manager.file.exists():
        said.append(f"A watcher is running already (PID {watcher_pid}). The service takes over once you stop it.")
    if launch.private:
        update_settings_file(settings.settings_file, launch.private)
        names = ", ".join(settings.origins[field].variable for field in launch.private)
        said.append(f"Saved {names} in {settings.settings_file}, which only you can read.")
    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(manager.file) as file:
        file.write(manager.definition(launch, settings.state_dir))
    notes = manager.start()
    said += [f"Wrote {manager.file} and started the service.", *notes]
    if fixed := [name for name in launch.environment if not name.startswith("_DEFAULT_")]:
        said.append(
            f"It keeps today's {', '.join(fixed)}, whatever the settings file says, until you install it again."
        )
    if launch.left_out:
        said.append(
            f"{', '.join(launch.left_out)} holds a password, so it is not in the unit. "
            "Set it for your whole login session; with systemd, in ~/.config/environment.d/."
        )
    if not settings.trace:
        said.append("It records locally and sends nothing. `cc-langfuse init` connects it to Langfuse.")
    return said


def _refuse_what_cannot_start(settings: Settings) -> None:
    """A service would fail on these out of sight, again and again."""
    settings.redactor()
    settings.price_list()
    if settings.trace:
        Transport(settings).close()


def uninstall_service() -> list[str]:
    manager = service_manager()
    if not manager.file.exists():
        return [f"No service is installed: there is no {manager.file}."]
    manager.remove()
    return [f"Stopped the service and removed {manager.file}. The store and the settings file are kept."]
