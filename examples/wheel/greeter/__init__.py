"""Says where the plugin is."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("libgreeter.so")
