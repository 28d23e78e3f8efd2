"""The exception for anything a user can fix."""


class InputError(ValueError):
    """Bad input or settings. The message names the file and the cause; the command prints it as it is."""
