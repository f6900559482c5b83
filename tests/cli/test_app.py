from importlib import import_module

from cc_langfuse.cli.app import COMMANDS


def test_help_lists_exactly_the_commands_that_there_are(rig):
    modules = {module for module, _ in COMMANDS.values()}
    there = {
        (name, module) for module in modules for name in import_module(f"cc_langfuse.cli.{module}").commands.commands
    }

    assert there == {(name, module) for name, (module, _) in COMMANDS.items()}
    assert all(f"\n  {name} " in rig.run("--help").stdout for name in ("init", "usage", "forget"))
