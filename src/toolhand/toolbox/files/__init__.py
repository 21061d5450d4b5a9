"""`Files`: one folder that a model may list, read, search and change."""

from toolhand.toolbox.files.tool import Files

__all__ = ["Files"]
