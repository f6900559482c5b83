"""Every setting, and where it comes from: a flag beats the environment, which beats the settings file."""

from cc_langfuse.settings.load import default_settings_file, load_settings
from cc_langfuse.settings.variables import VARIABLES, Origin, Settings, Variable

__all__ = ["VARIABLES", "Origin", "Settings", "Variable", "default_settings_file", "load_settings"]
