class LlmdumpError(Exception):
    """Input that cannot be used. The message names the cause, for the user to read."""


class NoSuchDumpError(LlmdumpError, KeyError):
    """What a mapping must raise."""

    __str__ = Exception.__str__  # A KeyError would put the message in quotes.
